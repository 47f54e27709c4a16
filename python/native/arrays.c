#include "arrays.h"

#include <stdint.h>

/* The attributes that are read. Python finds an interned name sooner. */
#define FOR_NAMES(X)                                                                               \
    X(dtype) X(shape) X(nbytes) X(is_cpu) X(is_contiguous) X(is_neg) X(data_ptr) X(untyped_storage)
#define DECLARE(name) PyObject *name;
static struct {
    PyObject *interface;
    FOR_NAMES(DECLARE)
} names; /* written once, as the module is made */

/* These give 0 once an exception is set, so that a caller need look only at the end. */
static uintptr_t take_integer(PyObject *owned) {
    const size_t value = owned ? PyLong_AsSize_t(owned) : 0;
    Py_XDECREF(owned);
    return PyErr_Occurred() ? 0 : value;
}

static uintptr_t attribute(PyObject *object, PyObject *name) {
    return PyErr_Occurred() ? 0 : take_integer(PyObject_GetAttr(object, name));
}

static uintptr_t result_of(PyObject *object, PyObject *method) {
    return PyErr_Occurred() ? 0 : take_integer(PyObject_CallMethodObjArgs(object, method, NULL));
}

/* ---- NumPy. Python 3.10's stable ABI has no buffers, so this reads its array interface. ---- */

typedef struct ArrayInterface {
    int two, rank;
    char kind;
    int item_size, flags;
    intptr_t *shape, *strides;
    void *data;
} ArrayInterface;

enum { C_CONTIGUOUS = 0x1, WRITEABLE = 0x400 };

static uintptr_t address_with(PyObject *array, int flags) {
    PyObject *capsule = PyObject_GetAttr(array, names.interface);
    const ArrayInterface *found = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    const uintptr_t address = found && (found->flags & flags) == flags ? (uintptr_t)found->data : 0;
    Py_XDECREF(capsule);
    return address;
}

static PyObject *address(PyObject *module, PyObject *array) {
    (void)module;
    const uintptr_t found = address_with(array, 0);
    return PyErr_Occurred() ? NULL : PyLong_FromSize_t(found);
}

static uintptr_t usual_in_numpy(PyObject *array, size_t size, bool to_write) {
    (void)size;
    return address_with(array, to_write ? C_CONTIGUOUS | WRITEABLE : C_CONTIGUOUS);
}

/* ---- torch, through its Python methods ---- */

/* A storage can be freed or shrunk under its tensors. */
static uintptr_t usual_in_torch(PyObject *tensor, size_t size, bool to_write) {
    (void)to_write;
    if (!attribute(tensor, names.is_cpu) || !result_of(tensor, names.is_contiguous) ||
        result_of(tensor, names.is_neg) || PyErr_Occurred())
        return 0;
    PyObject *storage = PyObject_CallMethodObjArgs(tensor, names.untyped_storage, NULL);
    const uintptr_t address = result_of(tensor, names.data_ptr),
                    start = result_of(storage, names.data_ptr),
                    room = result_of(storage, names.nbytes);
    Py_XDECREF(storage);
    return start && address + size <= start + room ? address : 0;
}

/* ---- Either ---- */

/* torch refuses to describe a tensor that is sparse, nested or being transformed. */
static bool was_refused(void) {
    const bool refused = PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_RuntimeError);
    if (refused)
        PyErr_Clear();
    return refused;
}

static PyObject *shape_of(PyObject *module, PyObject *array) {
    (void)module;
    PyObject *shape = PyObject_GetAttr(array, names.shape);
    return was_refused() ? Py_NewRef(Py_None) : shape;
}

static PyObject *address_of_new(PyObject *module, PyObject *tensor) {
    (void)module;
    const uintptr_t found = result_of(tensor, names.data_ptr);
    return !was_refused() && PyErr_Occurred() ? NULL : PyLong_FromSize_t(found);
}

static bool has(PyObject *array, PyObject *name, PyObject *wanted) {
    PyObject *value = PyObject_GetAttr(array, name);
    const bool same = value && PyObject_RichCompareBool(value, wanted, Py_EQ) > 0;
    Py_XDECREF(value);
    return same;
}

typedef uintptr_t Find(PyObject *array, size_t size, bool to_write);

static PyObject *find_usual(Find *find, PyObject *const *a, Py_ssize_t count) {
    enum { TYPE, DTYPE, SIZE, SHAPE, ON_WRITE, ARRAY, COUNT };
    if (count != COUNT)
        return PyErr_Format(PyExc_TypeError, "expected %d arguments", COUNT);
    PyObject *array = a[ARRAY];
    uintptr_t found = 0;
    if ((PyObject *)Py_TYPE(array) == a[TYPE] && has(array, names.dtype, a[DTYPE]))
        found = find(array, PyLong_AsSize_t(a[SIZE]), a[ON_WRITE] != Py_None);
    /* Last, since asking the size of a sparse tensor would make torch throw. */
    if (found && !(a[SHAPE] == Py_None ? has(array, names.nbytes, a[SIZE])
                                       : has(array, names.shape, a[SHAPE])))
        found = 0;
    if (found && a[ON_WRITE] != Py_None)
        Py_XDECREF(PyObject_CallFunctionObjArgs(a[ON_WRITE], array, NULL));
    return !was_refused() && PyErr_Occurred() ? NULL : PyLong_FromSize_t(found);
}

#define DEFINE_FIND(library)                                                                       \
    static PyObject *find_in_##library(PyObject *module, PyObject *const *arguments,               \
                                       Py_ssize_t count) {                                         \
        (void)module;                                                                              \
        return find_usual(usual_in_##library, arguments, count);                                   \
    }
DEFINE_FIND(numpy)
DEFINE_FIND(torch)

/* ---- DLPack. These are the starts of the structs in dlpack.h. ---- */

typedef struct DlTensor {
    void *data;
    int32_t device[2], rank;
    uint8_t code, bits;
    uint16_t lanes;
} DlTensor;

typedef struct DlVersioned {
    uint32_t major, minor;
    void *owner[2];
    uint64_t flags;
    DlTensor tensor;
} DlVersioned;

static DlTensor *tensor_in(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return PyCapsule_GetPointer(capsule, "dltensor");
    DlVersioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned && versioned->major != 1) {
        PyErr_Format(PyExc_BufferError, "DLPack %u is not supported", versioned->major);
        return NULL;
    }
    return versioned ? &versioned->tensor : NULL;
}

static PyObject *dlpack_type(PyObject *module, PyObject *capsule) {
    (void)module;
    const DlTensor *t = tensor_in(capsule);
    return t ? Py_BuildValue("BBH", t->code, t->bits, t->lanes) : NULL;
}

static PyObject *set_dlpack_type(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *capsule;
    uint8_t code, bits;
    DlTensor *t;
    if (!PyArg_ParseTuple(arguments, "OBB", &capsule, &code, &bits) || !(t = tensor_in(capsule)))
        return NULL;
    t->code = code;
    t->bits = bits;
    t->lanes = 1;
    return Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {
    {"address", address, METH_O, NULL},
    {"address_of_new", address_of_new, METH_O, NULL},
    {"shape_of", shape_of, METH_O, NULL},
    FAST_FUNCTION(find_in_numpy),
    FAST_FUNCTION(find_in_torch),
    {"dlpack_type", dlpack_type, METH_O, NULL},
    {"set_dlpack_type", set_dlpack_type, METH_VARARGS, NULL},
    {0},
};

bool add_array_functions(PyObject *module) {
#define INTERN(name) names.name = PyUnicode_InternFromString(#name);
    FOR_NAMES(INTERN)
    names.interface = PyUnicode_InternFromString("__array_struct__");
    return !PyErr_Occurred() && PyModule_AddFunctions(module, functions) == 0;
}
