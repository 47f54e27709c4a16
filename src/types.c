/* The table of number types. A new element type is one row here. */
#include "types.h"

/* Code 0 < c < 8 as bf16. A subnormal is c * 2^(1 - bias - m), renormalised by its top bit. */
#define TOP_BIT(c) (((c) > 3) + ((c) > 1))
#define SMALL_CODE(c, m, bias)                                                                     \
    ((c) >> (m) ? ((c) << (7 - (m))) + ((127 - (bias)) << 7)                                       \
                : ((c) << (7 - TOP_BIT(c))) + ((127 - (bias) - (m) + TOP_BIT(c)) << 7))
#define FIRST_VALUES(m, bias)                                                                      \
    {                                                                                              \
        0, SMALL_CODE(1, m, bias), SMALL_CODE(2, m, bias), SMALL_CODE(3, m, bias),                 \
            SMALL_CODE(4, m, bias), SMALL_CODE(5, m, bias), SMALL_CODE(6, m, bias),                \
            SMALL_CODE(7, m, bias)                                                                 \
    }
#define NARROW(name, bits, m, bias, specials, max_code, nan_code, max)                             \
    { name, bits, m, bias, specials, max_code, nan_code, max, false, FIRST_VALUES(m, bias) }

/* clang-format off */
const TypeInfo mxcvt_types[TYPE_COUNT] = {
    [MXCVT_NONE]     = {.name = "none"},
    /*                        name     bits   m  bias  specials       largest     NaN         largest value */
    [MXCVT_F32]      = {      "f32",     32, 23, 127, INF_AND_NAN,     F32_MAX, F32_NAN, 0x1.fffffep127F, false, {0}},
    [MXCVT_F16]      = {      "f16",     16, 10,  15, INF_AND_NAN,     0x7bff,  0x7e00,  65504,           false, {0}},
    [MXCVT_BF16]     = {      "bf16",    16,  7, 127, INF_AND_NAN,     0x7f7f,  0x7fc0,  0x1.fep127F,     false, {0}},
    [MXCVT_E4M3]     = NARROW("e4m3",     8,  3,   7, NAN_ON_TOP,      0x7e,    0x7f,    448),
    [MXCVT_E5M2]     = NARROW("e5m2",     8,  2,  15, INF_AND_NAN,     0x7b,    0x7f,    57344),
    [MXCVT_E4M3FNUZ] = NARROW("e4m3fnuz", 8,  3,   8, NAN_FOR_MINUS_0, 0x7f,    0x80,    240),
    [MXCVT_E5M2FNUZ] = NARROW("e5m2fnuz", 8,  2,  16, NAN_FOR_MINUS_0, 0x7f,    0x80,    57344),
    [MXCVT_E2M3]     = NARROW("e2m3",     6,  3,   1, FINITE_ONLY,     0x1f,    0x1f,    7.5F),
    [MXCVT_E3M2]     = NARROW("e3m2",     6,  2,   3, FINITE_ONLY,     0x1f,    0x1f,    28),
    [MXCVT_E2M1]     = NARROW("e2m1",     4,  1,   1, FINITE_ONLY,     0x7,     0x7,     6),
    /* INT8's magnitudes are those of a float with one exponent bit. */
    [MXCVT_INT8]     = {      "int8",     8,  6,   1, FINITE_ONLY,     0x7f,    0x7f,    127 / 64.0F,     true,  {0}},
    [MXCVT_E8M0]     = {      "e8m0",     8,  0, 127, NAN_ON_TOP,      0xfe,    0xff,    0x1p127F,        false, {0}},
};
/* clang-format on */

const char *mxcvt_type_name(mxcvt_type type) {
    return (unsigned)type < TYPE_COUNT ? mxcvt_types[type].name : NULL;
}
