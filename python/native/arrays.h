/* Where other libraries' arrays are, and what they hold. _native.pyi has the signatures. */
#ifndef NATIVE_ARRAYS_H
#define NATIVE_ARRAYS_H

#include <Python.h>
#include <stdbool.h>

#define FAST_FUNCTION(name) {#name, (PyCFunction)(void (*)(void))(name), METH_FASTCALL, NULL}

/* Returns false with an exception set. */
bool add_array_functions(PyObject *module);

#endif
