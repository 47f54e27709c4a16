/* What all the vector kernels share: broadcasts, and reading and writing the wide types. */
#ifndef MXCVT_SIMD_WIDE_TMPL_H
#define MXCVT_SIMD_WIDE_TMPL_H

#include "primitives.h"

enum {
    BF16_SIGN = 0x8000,
    BF16_MAGNITUDE = 0x7fff,
    BF16_MIN_NORMAL = 0x0080,
    BF16_ONE = 0x3f80,
    BF16_INF = 0x7f80,

    /* Prefetch distances in bytes. Quantizing reads a tile twice, and fetches the next one during
     * the second pass, so the first is a tile. The others only need to outlast a cache's latency.
     */
    READ_AHEAD = 8192,
    READ_SOON = 1024,
    WRITE_AHEAD = 2048,
};

ALWAYS_INLINE u16v splat16(unsigned value) { return (u16v){0} + (uint16_t)value; }
ALWAYS_INLINE u32v splat32(uint32_t value) { return (u32v){0} + value; }

ALWAYS_INLINE u32v load(const void *src) {
    u32v v;
    memcpy(&v, src, sizeof v);
    return v;
}

ALWAYS_INLINE void store(void *dst, u32v v) { memcpy(dst, &v, sizeof v); }

/* A literal, so that all that follows from it is worked out by the compiler. */
ALWAYS_INLINE u32v lane_numbers(void) {
#if VECTOR_BYTES == 16
    return (u32v){0, 1, 2, 3};
#elif VECTOR_BYTES == 32
    return (u32v){0, 1, 2, 3, 4, 5, 6, 7};
#else
    return (u32v){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#endif
}

ALWAYS_INLINE u32v multiply(u32v a, u32v b) { return (u32v)((f32v)a * (f32v)b); }
ALWAYS_INLINE u32v divide(u32v a, u32v b) { return (u32v)((f32v)a / (f32v)b); }

/* ---- Reading ---- */

/* Whether a line is prefetched into the second-level cache, and later into the first. With AVX2 on
 * Zen 3, once is quicker, and a loop that only reads is best left to the CPU. */
enum { PREFETCHES_TWICE = VECTOR_BYTES != 32 };

/* Into the second-level cache, which can wait for more lines at once than the first. */
ALWAYS_INLINE void prefetch_far(const uint8_t *src, size_t ahead, size_t bytes) {
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch(address_ahead(src, ahead + i), 0, 2);
}

ALWAYS_INLINE void prefetch_input(const uint8_t *src, size_t bytes) {
    prefetch_far(src, READ_AHEAD, bytes);
    if (PREFETCHES_TWICE)
        prefetch(src, READ_SOON, bytes);
}

/* LANES16 elements from i on, as f32. */
ALWAYS_INLINE Pair load_wide(const uint8_t *src, size_t i, mxcvt_type wide) {
    src += i * wide_size(wide);
    switch (wide) {
    case MXCVT_F32: return (Pair){load(src), load(src + VECTOR_BYTES)};
    case MXCVT_F16: return (Pair){load_f16(src), load_f16(src + VECTOR_BYTES / 2)};
    default: return as_high_halves((u16v)load(src));
    }
}

/* Products are formed on a vector's even elements and on its odd ones, which is a cheaper way to
 * 32-bit lanes and back than keeping them in order. */
ALWAYS_INLINE Pair deinterleave(u16v bf16) {
    return (Pair){(u32v)bf16 << 16, (u32v)bf16 & 0xffff0000};
}

ALWAYS_INLINE Pair load_deinterleaved(const uint8_t *src, size_t i, mxcvt_type wide) {
    if (wide == MXCVT_BF16)
        return deinterleave((u16v)load(src + 2 * i));
    const Pair x = load_wide(src, i, wide);
    return (Pair){even_lanes(x), odd_lanes(x)};
}

/* ---- Writing ---- */

/* Makes a NaN F32_NAN, and clamps any other magnitude to `limit`. */
ALWAYS_INLINE u32v clamp_wide(u32v x, uint32_t limit, uint32_t nan_sign) {
    const u32v magnitude = x & F32_MAGNITUDE;
    return if_greater32(magnitude, splat32(F32_INF), (x & nan_sign) | F32_NAN,
                        (x & F32_SIGN) | min32(magnitude, splat32(limit)));
}

ALWAYS_INLINE uint32_t wide_limit(const TypeInfo *wide, bool saturate) {
    return saturate ? bits_of(wide->max) : F32_INF;
}

/* From the two halves of f32 values, to nearest even. */
ALWAYS_INLINE u16v round_to_bf16(u16v high, u16v low) {
    return high + (subtract16(low, ~high & 1) >> 15);
}

/* NEON has no such store. */
ALWAYS_INLINE bool can_stream(const uint8_t *dst, const Codec *codec) {
    return VECTOR_BYTES > 16 && codec->stream && (uintptr_t)dst % 16 == 0;
}

ALWAYS_INLINE void prefetch_output(const uint8_t *dst, size_t bytes, bool stream) {
    if (!stream)
        prefetch(dst, WRITE_AHEAD, bytes);
}

ALWAYS_INLINE void store_or_stream(uint8_t *dst, u32v v, bool stream) {
    if (stream)
        store_streaming(dst, v);
    else
        store(dst, v);
}

static inline void stream_lines(uint8_t *dst, const uint8_t *src, size_t size) {
    for (size_t i = 0; i < size; i += VECTOR_BYTES)
        store_streaming(dst + i, load(src + i));
}

/* Writes LANES16 elements from i on, rounded to nearest. Any NaN must be F32_NAN. */
ALWAYS_INLINE void store_wide(uint8_t *dst, size_t i, Pair x, mxcvt_type wide, bool stream) {
    dst += i * wide_size(wide);
    if (wide == MXCVT_F32) {
        store_or_stream(dst, x.first, stream);
        store_or_stream(dst + VECTOR_BYTES, x.second, stream);
    } else if (wide == MXCVT_F16) {
        store_or_stream(dst, (u32v)round_to_f16(x), stream);
    } else {
        store_or_stream(dst, (u32v)round_to_bf16(high_halves(x), low_halves(x)), stream);
    }
}

#endif
