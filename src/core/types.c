/* The table of number types. A new element type is one row here. */
#include "types.h"

/* clang-format off */
const TypeInfo mxcvt_types[TYPE_COUNT] = {
    [MXCVT_NONE]     = {.name = "none"},
    /*                  name        bits  m   bias specials         largest  NaN      largest value     INT8? */
    [MXCVT_F32]      = {"f32",      32,   23, 127, INF_AND_NAN,     F32_MAX, F32_NAN, 0x1.fffffep127F, false},
    [MXCVT_F16]      = {"f16",      16,   10, 15,  INF_AND_NAN,     0x7bff,  0x7e00,  65504,           false},
    [MXCVT_BF16]     = {"bf16",     16,   7,  127, INF_AND_NAN,     0x7f7f,  0x7fc0,  0x1.fep127F,     false},
    [MXCVT_E4M3]     = {"e4m3",     8,    3,  7,   NAN_ON_TOP,      0x7e,    0x7f,    448,             false},
    [MXCVT_E5M2]     = {"e5m2",     8,    2,  15,  INF_AND_NAN,     0x7b,    0x7f,    57344,           false},
    [MXCVT_E4M3FNUZ] = {"e4m3fnuz", 8,    3,  8,   NAN_FOR_MINUS_0, 0x7f,    0x80,    240,             false},
    [MXCVT_E5M2FNUZ] = {"e5m2fnuz", 8,    2,  16,  NAN_FOR_MINUS_0, 0x7f,    0x80,    57344,           false},
    [MXCVT_E2M3]     = {"e2m3",     6,    3,  1,   FINITE_ONLY,     0x1f,    0x1f,    7.5F,            false},
    [MXCVT_E3M2]     = {"e3m2",     6,    2,  3,   FINITE_ONLY,     0x1f,    0x1f,    28,              false},
    [MXCVT_E2M1]     = {"e2m1",     4,    1,  1,   FINITE_ONLY,     0x7,     0x7,     6,               false},
    /* INT8's magnitudes are those of a float with one exponent bit. */
    [MXCVT_INT8]     = {"int8",     8,    6,  1,   FINITE_ONLY,     0x7f,    0x7f,    127 / 64.0F,     true},
    [MXCVT_E8M0]     = {"e8m0",     8,    0,  127, NAN_ON_TOP,      0xfe,    0xff,    0x1p127F,        false},
    [MXCVT_F64]      = {"f64",      .bits = 64},
};
/* clang-format on */
