/* One number at a time, as docs/numerics.md words it. Doubles hold every intermediate exactly. */
#ifndef MXCVT_SCALAR_NUMBER_H
#define MXCVT_SCALAR_NUMBER_H

#include "core/types.h"

/* `noise`, in [0, 1), drives stochastic rounding. */
uint32_t mxcvt_code_of(double value, const TypeInfo *type, mxcvt_rounding rounding, double noise,
                       bool saturate);

static inline double noise_at(const uint16_t *noise, size_t i, mxcvt_rounding rounding) {
    return rounding == MXCVT_ROUND_STOCHASTIC ? noise[i] * 0x1p-16 : 0;
}

static inline uint32_t nearest_code(double value, const TypeInfo *type, bool saturate) {
    return mxcvt_code_of(value, type, MXCVT_ROUND_NEAREST, 0, saturate);
}

float mxcvt_value_of(uint32_t code, const TypeInfo *type);

static inline float e8m0_value(uint32_t code) {
    return code == 0 ? 0x1p-127F : float_of(code == 255 ? F32_NAN : code << 23);
}

static inline float read_wide(const uint8_t *array, size_t index, mxcvt_type wide) {
    const uint32_t code = read_uint(array, index, wide_size(wide));
    return wide == MXCVT_F32 ? float_of(code) : mxcvt_value_of(code, &mxcvt_types[wide]);
}

static inline double read_f64(const uint8_t *array, size_t index) {
    double value;
    memcpy(&value, array + index * sizeof value, sizeof value);
    return value;
}

/* The sign is copied because arithmetic need not keep a NaN's. */
static inline double with_sign_of(double value, float source) {
    return __builtin_copysign(value, bits_of(source) & F32_SIGN ? -1 : 1);
}

#endif
