#include "structs.h"

typedef struct Field {
    size_t offset, size;
} Field;

static PyObject *types[KINDS]; /* written once, as the module is made */

void *struct_of(PyObject *object, Kind kind) {
    if ((PyObject *)Py_TYPE(object) == types[kind])
        return &((Struct *)object)->as;
    return PyErr_Format(PyExc_TypeError, "expected a %R, not %R", types[kind], object);
}

bool read_integer(PyObject *object, uint64_t *value) {
    *value = object == Py_None ? 0 : PyLong_AsUnsignedLongLongMask(object);
    return *value != UINT64_MAX || !PyErr_Occurred();
}

/* ---- Fields. The CPU is little-endian, so an integer's low bytes come first. ---- */

static char *place_of(PyObject *self, const Field *field) {
    return (char *)&((Struct *)self)->as + field->offset;
}

static PyObject *get_integer(PyObject *self, void *field) {
    uint64_t value = 0;
    memcpy(&value, place_of(self, field), ((Field *)field)->size);
    return PyLong_FromUnsignedLongLong(value);
}

static int set_integer(PyObject *self, PyObject *object, void *field) {
    uint64_t value;
    if (!read_integer(object, &value))
        return -1;
    memcpy(place_of(self, field), &value, ((Field *)field)->size);
    return 0;
}

static PyObject *get_float(PyObject *self, void *field) {
    float value;
    memcpy(&value, place_of(self, field), sizeof value);
    return PyFloat_FromDouble(value);
}

static int set_float(PyObject *self, PyObject *object, void *field) {
    const float value = (float)PyFloat_AsDouble(object);
    if (value == -1 && PyErr_Occurred())
        return -1;
    memcpy(place_of(self, field), &value, sizeof value);
    return 0;
}

static PyObject *copy_of(PyObject *self, Kind kind, size_t size) {
    PyObject *copy = PyType_GenericAlloc((PyTypeObject *)types[kind], 0);
    if (copy)
        memcpy(&((Struct *)copy)->as, &((Struct *)self)->as, size);
    return copy;
}

/* A copy. It is a tensor's first field. */
static PyObject *get_format(PyObject *self, void *unused) {
    (void)unused;
    return copy_of(self, FORMAT, sizeof(mxcvt_format));
}

static PyObject *get_address(PyObject *self, void *unused) {
    (void)unused;
    return PyLong_FromVoidPtr(&((Struct *)self)->as);
}

#define FIELD(type, name, access)                                                                  \
    {                                                                                              \
        #name, get_##access, set_##access, NULL, &(Field) {                                        \
            offsetof(mxcvt_##type, name), sizeof(((mxcvt_##type *)NULL)->name)                     \
        }                                                                                          \
    }
#define INTEGER(type, name) FIELD(type, name, integer)
#define LAST_FIELDS {"address", get_address, NULL, NULL, NULL}, {0}

static PyGetSetDef format_fields[] = {
    INTEGER(format, element),
    INTEGER(format, scale),
    INTEGER(format, block_rows),
    INTEGER(format, block_cols),
    INTEGER(format, packing),
    INTEGER(format, scale_layout),
    LAST_FIELDS,
};

static PyGetSetDef tensor_fields[] = {
    INTEGER(tensor, rows),
    INTEGER(tensor, cols),
    INTEGER(tensor, data),
    INTEGER(tensor, scales),
    INTEGER(tensor, data_size),
    INTEGER(tensor, scales_size),
    INTEGER(tensor, row_bytes),
    INTEGER(tensor, scale_rows),
    INTEGER(tensor, scale_cols),
    FIELD(tensor, tensor_scale, float),
    {"format", get_format, NULL, NULL, NULL},
    LAST_FIELDS,
};

static PyGetSetDef rows_fields[] = {
    INTEGER(rows, first),
    INTEGER(rows, count),
    INTEGER(rows, indices),
    LAST_FIELDS,
};

static PyGetSetDef options_fields[] = {
    INTEGER(options, rounding),
    INTEGER(options, overflow),
    INTEGER(options, scale_rule),
    INTEGER(options, isa),
    INTEGER(options, threads),
    INTEGER(options, seed),
    INTEGER(options, first_index),
    INTEGER(options, row_stride),
    INTEGER(options, pool),
    FIELD(options, amax, float),
    FIELD(options, tensor_scale, float),
    LAST_FIELDS,
};

/* ---- The types ---- */

/* Its arguments are the first fields, and the others are zero. */
static int initialize(PyObject *self, PyObject *arguments, PyObject *keywords) {
    const PyGetSetDef *field = PyType_GetSlot(Py_TYPE(self), Py_tp_getset);
    const Py_ssize_t count = PyTuple_Size(arguments);
    Py_ssize_t i = 0;
    for (; i < count && field->set; i++, field++) {
        if (field->set(self, PyTuple_GetItem(arguments, i), field->closure) != 0)
            return -1;
    }
    if (i == count && !keywords)
        return 0;
    PyErr_SetString(PyExc_TypeError, "expected only the first fields, in order");
    return -1;
}

/* A copy of a tensor, with these addresses as its data and scales. */
static PyObject *tensor_on(PyObject *self, PyObject *arguments) {
    unsigned long long data, scales;
    if (!PyArg_ParseTuple(arguments, "KK", &data, &scales))
        return NULL;
    Struct *copy = (Struct *)copy_of(self, TENSOR, sizeof(mxcvt_tensor));
    if (copy) {
        copy->as.tensor.data = (void *)(uintptr_t)data;
        copy->as.tensor.scales = (void *)(uintptr_t)scales;
    }
    return (PyObject *)copy;
}

bool add_struct_types(PyObject *module) {
    static PyMethodDef tensor_methods[] = {{"on", tensor_on, METH_VARARGS, NULL}, {0}},
                       no_methods[] = {{0}};
    static const struct {
        const char *name;
        PyGetSetDef *fields;
    } kinds[KINDS] = {
        [FORMAT] = {"mxcvt._native.Format", format_fields},
        [TENSOR] = {"mxcvt._native.Tensor", tensor_fields},
        [ROWS] = {"mxcvt._native.Rows", rows_fields},
        [OPTIONS] = {"mxcvt._native.Options", options_fields},
    };
    for (Kind kind = 0; kind < KINDS; kind++) {
        PyType_Slot slots[] = {{Py_tp_getset, kinds[kind].fields},
                               {Py_tp_methods, kind == TENSOR ? tensor_methods : no_methods},
                               {Py_tp_init, __extension__(void *) initialize},
                               {0}};
        types[kind] = PyType_FromSpec(
            &(PyType_Spec){kinds[kind].name, sizeof(Struct), 0, Py_TPFLAGS_DEFAULT, slots});
        if (!types[kind] || PyModule_AddType(module, (PyTypeObject *)types[kind]) != 0)
            return false;
    }
    return true;
}
