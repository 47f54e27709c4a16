/* The oracle's single numbers. */
#include <math.h>

#include "oracle.h"

static const struct {
    int exponent_bits, mantissa_bits, bias;
    uint32_t largest, nan, inf; /* codes; 0 where there is none */
} specs[] = {
    [MXCVT_F32] = {8, 23, 127, 0x7f7fffff, 0x7fc00000, 0x7f800000},
    [MXCVT_F16] = {5, 10, 15, 0x7bff, 0x7e00, 0x7c00},
    [MXCVT_BF16] = {8, 7, 127, 0x7f7f, 0x7fc0, 0x7f80},
    [MXCVT_E4M3] = {4, 3, 7, 0x7e, 0x7f, 0},
    [MXCVT_E5M2] = {5, 2, 15, 0x7b, 0x7f, 0x7c},
    [MXCVT_E4M3FNUZ] = {4, 3, 8, 0x7f, 0x80, 0},
    [MXCVT_E5M2FNUZ] = {5, 2, 16, 0x7f, 0x80, 0},
    [MXCVT_E2M3] = {2, 3, 1, 0x1f, 0, 0},
    [MXCVT_E3M2] = {3, 2, 3, 0x1f, 0, 0},
    [MXCVT_E2M1] = {2, 1, 1, 0x7, 0, 0},
    [MXCVT_INT8] = {0, 7, 0, 0x7f, 0, 0},
    [MXCVT_E8M0] = {7, 0, 0, 0, 0, 0},
    [MXCVT_F64] = {11, 52, 1023, 0, 0, 0},
};

unsigned oracle_bits(mxcvt_type type) {
    return (unsigned)(1 + specs[type].exponent_bits + specs[type].mantissa_bits);
}

/* Defined past the largest code too, where overflow is judged. */
static double magnitude_of(mxcvt_type type, uint32_t code) {
    if (type == MXCVT_INT8)
        return code / 64.0;
    const int m = specs[type].mantissa_bits, exponent = (int)(code >> m);
    const double fraction = (double)(code % (1U << m)) / (1U << m);
    return exponent ? ldexp(1 + fraction, exponent - specs[type].bias)
                    : ldexp(fraction, 1 - specs[type].bias);
}

double oracle_max(mxcvt_type type) { return magnitude_of(type, specs[type].largest); }

double oracle_value(mxcvt_type type, uint32_t code) {
    if (type == MXCVT_INT8)
        return (int8_t)code / 64.0;
    if (type == MXCVT_E8M0)
        return code == 255 ? NAN : ldexp(1, (int)code - 127);
    const uint32_t sign_bit = 1U << (oracle_bits(type) - 1), rest = code % sign_bit;
    if (specs[type].nan == sign_bit && code == sign_bit)
        return NAN;
    double magnitude = magnitude_of(type, rest);
    if (rest > specs[type].largest)
        magnitude = rest == specs[type].inf ? INFINITY : NAN;
    return copysign(magnitude, code & sign_bit ? -1 : 1);
}

/* The last code whose value is at most `magnitude`, up to the one past the largest. */
static uint32_t code_below(mxcvt_type type, double magnitude) {
    uint32_t low = 0, high = specs[type].largest + 1;
    /* The wide types have too many codes to search them all, so their bits give a start. */
    if (type <= MXCVT_BF16 && magnitude >= ldexp(1, 1 - specs[type].bias) &&
        magnitude <= oracle_max(type)) {
        const uint32_t rebiased =
            bits_of((float)magnitude) - ((uint32_t)(127 - specs[type].bias) << 23);
        high = rebiased >> (23 - specs[type].mantissa_bits);
        low = high - 1;
    }
    while (low < high) {
        const uint32_t middle = low + (high - low + 1) / 2;
        if (magnitude_of(type, middle) <= magnitude)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static uint32_t unsigned_code(mxcvt_type type, double magnitude, mxcvt_rounding rounding,
                              double noise, bool saturate) {
    const uint32_t largest = specs[type].largest;
    if (isnan(magnitude))
        return specs[type].nan ? specs[type].nan : largest;

    uint32_t code = code_below(type, magnitude);
    const double below = magnitude_of(type, code), above = magnitude_of(type, code + 1);
    const double position = (magnitude - below) / (above - below);
    if (rounding == MXCVT_ROUND_NEAREST)
        code += position > 0.5 || (position == 0.5 && code % 2 == 1);
    if (rounding == MXCVT_ROUND_STOCHASTIC)
        code += position >= 1 - noise;

    if (code <= largest)
        return code;
    if (saturate || !specs[type].nan || (rounding == MXCVT_ROUND_ZERO && !isinf(magnitude)))
        return largest;
    return specs[type].inf ? specs[type].inf : specs[type].nan;
}

uint32_t oracle_code(mxcvt_type type, double value, mxcvt_rounding rounding, double noise,
                     mxcvt_overflow overflow) {
    const bool saturate = overflow == MXCVT_OVERFLOW_SATURATE ||
                          (overflow == MXCVT_OVERFLOW_DEFAULT && type > MXCVT_BF16);
    const uint32_t code = unsigned_code(type, fabs(value), rounding, noise, saturate);
    const uint32_t sign_bit = 1U << (oracle_bits(type) - 1);
    if (type == MXCVT_INT8)
        return signbit(value) ? (256 - code) % 256 : code;
    const bool signed_zero = specs[type].nan != sign_bit;
    return signbit(value) && (code != 0 || signed_zero) ? code | sign_bit : code;
}

uint32_t oracle_nearest(mxcvt_type type, double value) {
    return oracle_code(type, value, MXCVT_ROUND_NEAREST, 0, MXCVT_OVERFLOW_SATURATE);
}

static uint64_t splitmix64(uint64_t z) {
    z += 0x9e3779b97f4a7c15;
    z ^= z >> 30;
    z *= 0xbf58476d1ce4e5b9;
    z ^= z >> 27;
    z *= 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

double oracle_noise(const mxcvt_options *options, uint64_t index) {
    index += options->first_index;
    const uint64_t key = splitmix64(splitmix64(options->seed) + index / (1ULL << 33));
    uint32_t x = (uint32_t)(index / 2 * 0x9e3779b9 + key);
    x ^= x >> 16;
    x *= 0x21f0aaad;
    x ^= x >> 15;
    x += (uint32_t)(key >> 32);
    x *= 0x735a2d97;
    x ^= x >> 15;
    return (index % 2 ? x >> 16 : x % 65536) / 65536.0;
}

uint32_t get_code(const void *array, size_t index, unsigned bits) {
    const size_t first = index * bits;
    uint64_t window = 0;
    memcpy(&window, (const uint8_t *)array + first / 8, (first % 8 + bits + 7) / 8);
    return (uint32_t)(window >> first % 8 & ((1ULL << bits) - 1));
}

void put_code(void *array, size_t index, unsigned bits, uint32_t code) {
    const size_t first = index * bits, size = (first % 8 + bits + 7) / 8;
    uint64_t window = 0;
    memcpy(&window, (uint8_t *)array + first / 8, size);
    window = (window & ~(((1ULL << bits) - 1) << first % 8)) | (uint64_t)code << first % 8;
    memcpy((uint8_t *)array + first / 8, &window, size);
}

double oracle_entry(const void *array, size_t index, mxcvt_type type) {
    double value;
    if (type != MXCVT_F64)
        return oracle_value(type, get_code(array, index, oracle_bits(type)));
    memcpy(&value, (const uint8_t *)array + 8 * index, 8);
    return value;
}

float oracle_odd(double value) {
    const float inner = float_of(oracle_code(MXCVT_F32, value, MXCVT_ROUND_ZERO, 0, 0));
    return inner == value || isnan(value) ? inner : float_of(bits_of(inner) | 1);
}

void oracle_convert(void *dst, mxcvt_type to, const void *src, mxcvt_type from, size_t count,
                    const mxcvt_options *options) {
    memset(dst, 0, (count * oracle_bits(to) + 7) / 8);
    for (size_t i = 0; i < count; i++) {
        const double value = oracle_entry(src, i, from);
        put_code(
            dst, i, oracle_bits(to),
            oracle_code(to, value, options->rounding, oracle_noise(options, i), options->overflow));
    }
}
