#include "number.h"

#include <math.h>

static double power_of_two(int exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static int exponent_of(double magnitude) {
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    return (int)(bits >> 52) - 1023;
}

/* Rounds as if the type's exponent had no upper limit. */
static uint64_t round_magnitude(double magnitude, const TypeInfo *type, mxcvt_rounding rounding,
                                double noise) {
    const int min_exponent = 1 - type->bias;
    const int exponent = MAX(exponent_of(magnitude), min_exponent);
    const double steps = magnitude * power_of_two((int)type->mantissa_bits - exponent);
    const double fraction = steps - (uint32_t)steps;
    const uint64_t below =
        ((uint64_t)(exponent - min_exponent) << type->mantissa_bits) + (uint32_t)steps;

    switch (rounding) {
    case MXCVT_ROUND_NEAREST: return below + (fraction > 0.5) + ((fraction == 0.5) & below);
    case MXCVT_ROUND_STOCHASTIC: return below + (fraction + noise >= 1);
    default: return MIN(below, type->max_code);
    }
}

uint32_t mxcvt_code_of(double value, const TypeInfo *type, mxcvt_rounding rounding, double noise,
                       bool saturate) {
    uint32_t code = overflow_code(type, saturate);
    if (isnan(value)) {
        code = type->nan_code;
    } else if (isfinite(value)) {
        const uint64_t rounded = round_magnitude(fabs(value), type, rounding, noise);
        code = (uint32_t)MIN(rounded, code);
    }

    if (!signbit(value) || (code == 0 && type->specials == NAN_FOR_MINUS_0))
        return code;
    return type->twos_complement ? (uint8_t)-code : code | 1U << (type->bits - 1);
}

float mxcvt_value_of(uint32_t code, const TypeInfo *type) {
    if (type->twos_complement)
        return (float)(int8_t)code / 64;

    const uint32_t sign_bit = 1U << (type->bits - 1);
    const uint32_t sign = code & sign_bit ? F32_SIGN : 0;
    const uint32_t magnitude = code & (sign_bit - 1);
    if (type->specials == NAN_FOR_MINUS_0 && code == sign_bit)
        return float_of(F32_NAN);
    if (magnitude > type->max_code) {
        const bool infinite = type->specials == INF_AND_NAN && magnitude == type->max_code + 1;
        return float_of(sign | (infinite ? F32_INF : F32_NAN));
    }

    const unsigned m = type->mantissa_bits;
    const uint32_t exponent_field = MAX(magnitude >> m, 1);
    const uint32_t steps = magnitude - ((exponent_field - 1) << m);
    const double value = steps * power_of_two((int)exponent_field - type->bias - (int)m);
    return float_of(sign | bits_of((float)value));
}
