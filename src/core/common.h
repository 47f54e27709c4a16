/* Small helpers that every part of the library uses. */
#ifndef MXCVT_CORE_COMMON_H
#define MXCVT_CORE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "mxcvt.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "mxcvt needs a little-endian CPU"
#endif

#if defined __FAST_MATH__ || __FINITE_MATH_ONLY__ || defined __ASSOCIATIVE_MATH__ ||               \
    defined __RECIPROCAL_MATH__ || defined __NO_SIGNED_ZEROS__
#error "mxcvt needs exact arithmetic: add -fno-fast-math -ffp-contract=off"
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define TRY(call)                                                                                  \
    do {                                                                                           \
        const mxcvt_status failure = (call);                                                       \
        if (failure != MXCVT_OK)                                                                   \
            return failure;                                                                        \
    } while (0)

/* Bit patterns of f32. Magnitudes sort as integers, with Inf and NaN on top. */
#define F32_SIGN 0x80000000U
enum {
    F32_MANTISSA = 0x007fffff,
    F32_MIN_NORMAL = 0x00800000,
    F32_ONE = 0x3f800000,
    F32_MAX = 0x7f7fffff,
    F32_INF = 0x7f800000,
    F32_NAN = 0x7fc00000,
    F32_MAGNITUDE = 0x7fffffff,
};

static inline uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* For tests that run in the caller's floating-point mode. Clang 19 turns a test of plain bits back
 * into a comparison of floats, which obeys that mode and can trap. */
static inline uint32_t opaque_bits_of(float value) {
    uint32_t bits = bits_of(value);
    __asm__("" : "+r"(bits));
    return bits;
}

static inline bool is_positive_finite(float value) { return opaque_bits_of(value) - 1 < F32_MAX; }

static inline size_t divide_up(size_t n, size_t divisor) {
    return n / divisor + (n % divisor != 0);
}

static inline size_t round_up(size_t n, size_t power_of_two) {
    return (n + power_of_two - 1) & ~(power_of_two - 1);
}

/* The bytes that `count` values of `bits` bits fill. */
static inline size_t packed_size(size_t count, unsigned bits) {
    return count / 8 * bits + (count % 8 * bits + 7) / 8;
}

/* The address may lie past the buffer, which a prefetch allows and a pointer does not. */
ALWAYS_INLINE const void *address_ahead(const uint8_t *base, size_t ahead) {
    return (const void *)((uintptr_t)base + ahead);
}

enum { CACHE_LINE = 64 };

ALWAYS_INLINE void prefetch(const uint8_t *base, size_t ahead, size_t bytes) {
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch(address_ahead(base, ahead + i));
}

/* Entry `index` of an unaligned array of little-endian integers of 1, 2 or 4 bytes. */
static inline uint32_t read_uint(const void *array, size_t index, size_t size) {
    const uint8_t *at = (const uint8_t *)array + index * size;
    uint32_t value = at[0];
    if (size >= 2)
        value |= (uint32_t)at[1] << 8;
    if (size == 4)
        value |= (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
    return value;
}

#endif
