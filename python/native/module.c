/* mxcvt._native: the functions of mxcvt.h, on Python's stable ABI. Buffers go as addresses, so
 * the package must check them first. _native.pyi has the signatures. */
#include "arrays.h"
#include "structs.h"

enum { MAX_ARGUMENTS = 8 };

typedef struct Argument {
    uint64_t integer;
    void *pointer;
} Argument;

/* Each letter of `signature` is a Format, Tensor, Rows or Options by its initial; a string; or an
 * integer, which is an address too. Rows may be None. */
static bool parse(Argument *a, const char *signature, PyObject *const *objects, Py_ssize_t count) {
    static const char initials[] = {
        [FORMAT] = 'F', [TENSOR] = 'T', [ROWS] = 'R', [OPTIONS] = 'O', 0};
    if ((size_t)count != strlen(signature)) {
        PyErr_Format(PyExc_TypeError, "expected %zu arguments", strlen(signature));
        return false;
    }
    for (; *signature; signature++, objects++, a++) {
        if (*signature == 'i' || (*signature == 'R' && *objects == Py_None)) {
            if (!read_integer(*objects, &a->integer))
                return false;
            a->pointer = (void *)(uintptr_t)a->integer;
            continue;
        }
        a->pointer = *signature == 's'
                         ? (void *)PyUnicode_AsUTF8AndSize(*objects, NULL)
                         : struct_of(*objects, (Kind)(strchr(initials, *signature) - initials));
        if (!a->pointer)
            return false;
    }
    return true;
}

#define P(i) a[i].pointer
#define N(i) a[i].integer

/* `statement` runs without the GIL, and then `result` is returned. */
#define DEFINE(name, signature, declarations, statement, result)                                   \
    static PyObject *name(PyObject *module, PyObject *const *objects, Py_ssize_t count) {          \
        (void)module;                                                                              \
        Argument a[MAX_ARGUMENTS] = {{0}};                                                         \
        if (!parse(a, signature, objects, count))                                                  \
            return NULL;                                                                           \
        declarations;                                                                              \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        statement;                                                                                 \
        PyEval_RestoreThread(thread);                                                              \
        return result;                                                                             \
    }

/* For a function that returns a status or another integer, and one that returns a string or NULL.
 */
#define INTEGER(name, signature, ...)                                                              \
    DEFINE(name, signature, long value, value = mxcvt_##name(__VA_ARGS__), PyLong_FromLong(value))
#define STRING(name, signature, ...)                                                               \
    DEFINE(name, signature, const char *text, text = mxcvt_##name(__VA_ARGS__),                    \
           Py_BuildValue("z", text))

STRING(version, "", )
STRING(status_text, "i", N(0))
STRING(format_name, "i", N(0))
STRING(type_name, "i", N(0))
STRING(isa_name, "i", N(0))
INTEGER(isa_supported, "i", N(0))
INTEGER(default_isa, "", )
INTEGER(format_from_name, "Fs", P(0), P(1))
INTEGER(tensor_init, "TFii", P(0), P(1), N(2), N(3))
INTEGER(quantize, "TiiO", P(0), P(1), N(2), P(3))
INTEGER(quantize_calibrated, "TiiiO", P(0), P(1), N(2), P(3), P(4))
INTEGER(quantize_rows, "TRiiO", P(0), P(1), P(2), N(3), P(4))
INTEGER(dequantize_rows, "iiTRO", P(0), N(1), P(2), P(3), P(4))
INTEGER(repack_rows, "TRTRO", P(0), P(1), P(2), P(3), P(4))
INTEGER(convert, "iiiiiO", P(0), N(1), P(2), N(3), N(4), P(5))
INTEGER(pk8_encode, "iiiiiiiO", P(0), N(1), P(2), N(3), N(4), P(5), P(6), P(7))
INTEGER(pk8_decode, "iiiiiiiO", P(0), N(1), P(2), N(3), N(4), P(5), N(6), P(7))

/* These return what they find beside the status. */
DEFINE(amax, "iiiO", float found = 0; int status,
                                      status = mxcvt_amax(&found, P(0), N(1), N(2), P(3)),
                                      Py_BuildValue("if", status, found))
DEFINE(calibration_create, "Fiiii", mxcvt_calibration *made = NULL;
       int status, status = mxcvt_calibration_create(&made, P(0), N(1), P(2), P(3), N(4)),
       Py_BuildValue("iN", status, PyLong_FromVoidPtr(made)))
DEFINE(calibration_free, "i", , mxcvt_calibration_free(P(0)), Py_NewRef(Py_None))

static PyMethodDef functions[] = {
    FAST_FUNCTION(version),
    FAST_FUNCTION(status_text),
    FAST_FUNCTION(format_name),
    FAST_FUNCTION(type_name),
    FAST_FUNCTION(isa_name),
    FAST_FUNCTION(isa_supported),
    FAST_FUNCTION(default_isa),
    FAST_FUNCTION(format_from_name),
    FAST_FUNCTION(tensor_init),
    FAST_FUNCTION(quantize),
    FAST_FUNCTION(quantize_calibrated),
    FAST_FUNCTION(quantize_rows),
    FAST_FUNCTION(dequantize_rows),
    FAST_FUNCTION(repack_rows),
    FAST_FUNCTION(convert),
    FAST_FUNCTION(pk8_encode),
    FAST_FUNCTION(pk8_decode),
    FAST_FUNCTION(amax),
    FAST_FUNCTION(calibration_create),
    FAST_FUNCTION(calibration_free),
    {0},
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "mxcvt._native", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && (!add_struct_types(module) || !add_array_functions(module)))
        Py_CLEAR(module);
    return module;
}
