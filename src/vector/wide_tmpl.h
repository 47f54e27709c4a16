/* What all the vector kernels share: broadcasts, and reading and writing the wide types. */

#define UNROLL _Pragma("GCC unroll 16")

enum {
    BF16_SIGN = 0x8000,
    BF16_MAGNITUDE = 0x7fff,
    BF16_MIN_NORMAL = 0x0080,
    BF16_ONE = 0x3f80,
    BF16_INF = 0x7f80,
    CACHE_LINE = 64,
    /* Quantizing reads a tile twice, and fetches the next one during the second pass. */
    READ_AHEAD = 8192,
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

ALWAYS_INLINE u32v lane_numbers(void) {
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(numbers);
}

/* The address may lie past the buffer, which a prefetch allows and a pointer does not. */
ALWAYS_INLINE void prefetch(const uint8_t *base, size_t ahead, size_t bytes) {
    UNROLL
    for (size_t i = 0; i < bytes; i += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)base + ahead + i));
}

ALWAYS_INLINE u32v multiply(u32v a, u32v b) { return (u32v)((f32v)a * (f32v)b); }
ALWAYS_INLINE u32v divide(u32v a, u32v b) { return (u32v)((f32v)a / (f32v)b); }

/* ---- Factors ---- */

/* The factors of LANES32 elements from i on. */
ALWAYS_INLINE u32v load_factors(const float *factors, size_t i, unsigned block_shift) {
    return permute32(load(factors + (i >> block_shift)), lane_numbers() >> block_shift);
}

/* Element i's factor, a power of two, as an offset to add to bf16 bits. */
ALWAYS_INLINE u16v load_exponent(const float *factors, size_t i, unsigned block_shift) {
    return splat16(read_uint(factors + (i >> block_shift), 1, 2));
}

/* Powers of two in this range move no element's exponent out of bf16's normal range, and bring no
 * bf16 subnormal into an element's range. Applying one is an integer addition. */
enum { MODEST_MIN = (127 - 100) << 23, MODEST_MAX = (127 + 100) << 23 };

/* Whether each factor of a run is `exempt`, or is in [min, max] and has none of `banned_bits`. */
ALWAYS_INLINE bool all_factors(const float *factors, size_t count, unsigned block_shift,
                               uint32_t min, uint32_t max, uint32_t banned_bits, uint32_t exempt) {
    const size_t blocks = ((count - 1) >> block_shift) + 1;
    u32v faults = {0};
    for (size_t b = 0; b < blocks; b += LANES32) {
        const u32v factor = load(factors + b);
        const u32v clamped = min32(max32(factor, splat32(min)), splat32(max)) & ~banned_bits;
        const u32v fault = (u32v)((factor != clamped) & (factor != exempt));
        faults |= if_greater32(splat32((uint32_t)(blocks - b)), lane_numbers(), fault, splat32(0));
    }
    return !any_bit(faults);
}

/* ---- Reading ---- */

/* LANES16 elements from i on, as f32. */
ALWAYS_INLINE Pair load_wide(const uint8_t *src, size_t i, mxcvt_type wide) {
    src += i * wide_size(wide);
    switch (wide) {
    case MXCVT_F32: return (Pair){load(src), load(src + VECTOR_BYTES)};
    case MXCVT_F16: return (Pair){load_f16(src), load_f16(src + VECTOR_BYTES / 2)};
    default: return as_high_halves((u16v)load(src));
    }
}

/* f32 as bf16, with any lost bit remembered in the last. Rounding that again to 5 mantissa bits or
 * fewer gives what rounding the f32 would. */
ALWAYS_INLINE u16v round_to_odd(Pair x) {
    const u16v lost = low_halves(x);
    return high_halves(x) | ((u16v)(lost != 0) & 1);
}

/* ---- Writing ---- */

/* Makes a NaN F32_NAN, and clamps any other magnitude to `limit`. */
ALWAYS_INLINE u32v tame(u32v x, uint32_t limit, uint32_t nan_sign) {
    const u32v magnitude = x & F32_MAGNITUDE;
    return if_greater32(magnitude, splat32(F32_INF), (x & nan_sign) | F32_NAN,
                        (x & F32_SIGN) | min32(magnitude, splat32(limit)));
}

ALWAYS_INLINE uint32_t wide_limit(const TypeInfo *wide, bool saturate) {
    return saturate ? bits_of(wide->max) : F32_INF;
}

ALWAYS_INLINE u32v add_bf16_rounding(u32v x) { return x + 0x7fff + (x >> 16 & 1); }

ALWAYS_INLINE void store_or_stream(uint8_t *dst, u32v v, bool stream) {
    if (stream) {
        store_streaming(dst, v);
    } else {
        prefetch(dst, WRITE_AHEAD, VECTOR_BYTES);
        store(dst, v);
    }
}

/* Writes LANES16 elements from i on, rounded to nearest. Any NaN must be tame. */
ALWAYS_INLINE void store_wide(uint8_t *dst, size_t i, Pair x, mxcvt_type wide, bool stream) {
    dst += i * wide_size(wide);
    if (wide == MXCVT_F32) {
        store_or_stream(dst, x.first, stream);
        store_or_stream(dst + VECTOR_BYTES, x.second, stream);
    } else if (wide == MXCVT_F16) {
        store_or_stream(dst, (u32v)round_to_f16(x), stream);
    } else {
        const Pair rounded = {add_bf16_rounding(x.first), add_bf16_rounding(x.second)};
        store_or_stream(dst, (u32v)high_halves(rounded), stream);
    }
}
