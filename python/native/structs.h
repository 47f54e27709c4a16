/* The structs of mxcvt.h as Python types, whose attributes are their fields. */
#ifndef NATIVE_STRUCTS_H
#define NATIVE_STRUCTS_H

#include <Python.h>
#include <stdbool.h>

#include "mxcvt.h"

typedef enum Kind { FORMAT, TENSOR, ROWS, OPTIONS, KINDS } Kind;

typedef struct Struct {
    PyObject_HEAD union {
        mxcvt_format format;
        mxcvt_tensor tensor;
        mxcvt_rows rows;
        mxcvt_options options;
    } as;
} Struct;

/* These return false or NULL with an exception set. */
bool add_struct_types(PyObject *module);
void *struct_of(PyObject *object, Kind kind);

/* Modulo 2^64. None is 0, for a null pointer. */
bool read_integer(PyObject *object, uint64_t *value);

#endif
