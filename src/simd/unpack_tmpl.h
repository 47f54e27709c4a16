/* Packed codes to bf16 lanes, in which every FP8, FP6 and FP4 value is exact. */
#ifndef MXCVT_SIMD_UNPACK_TMPL_H
#define MXCVT_SIMD_UNPACK_TMPL_H

#include "wide_tmpl.h"

typedef struct Unpacker {
    u16v to_top; /* multiplies a loaded code up to the top of its lane */
    u16v magnitude_mask;
    u8v corrections; /* see code_values() */
    u16v to_bf16;
    unsigned rebias;
    u16v special_mask, special_flip, last_ordinary; /* see how_special() */
    Specials specials;
} Unpacker;

/* LANES16 codes. */
typedef struct Codes {
    u16v top; /* each at the top of its lane, above bits to ignore */
    u16v magnitudes;
} Codes;

/* For a table whose first entry is 0, since each high byte looks that up. */
ALWAYS_INLINE u16v lookup(u8v table, u16v index) { return (u16v)shuffle_bytes(table, (u8v)index); }

ALWAYS_INLINE u16v repeat4(uint16_t a, uint16_t b, uint16_t c, uint16_t d) {
    const u32v odd = -(lane_numbers() & 1);
    return (u16v)((~odd & (a | (uint32_t)b << 16)) | (odd & (c | (uint32_t)d << 16)));
}

ALWAYS_INLINE Unpacker make_unpacker(const Codec *codec, unsigned stored_bits) {
    /* By mantissa bits: what to take from a subnormal code to get the one it would have if the
     * exponent field could go below 1. */
    static const uint8_t corrections[4][16] = {
        {0}, {0, 1}, {0, 5, 2, 1}, {0, 17, 10, 7, 4, 3, 2, 1}};
    const TypeInfo *type = codec->element;
    const bool fnuz = type->specials == NAN_FOR_MINUS_0;
    const unsigned last_code = type->specials == FINITE_ONLY ? 0x7f : fnuz ? 0x7e : type->max_code;
    Unpacker u = {
        .to_top = splat16(1U << (16 - type->bits)),
        .magnitude_mask = splat16((1U << (type->bits - 1)) - 1),
        .corrections = load_table(corrections[type->mantissa_bits % 4]),
        .to_bf16 = splat16(1U << (7 - type->mantissa_bits)),
        .rebias = (unsigned)-type->bias << 7,
        .special_mask = splat16(fnuz ? 0xff00 : 0x7f00),
        .special_flip = splat16(fnuz ? 0xff00 : 0),
        .last_ordinary = splat16(last_code << 8),
        .specials = type->specials,
    };
    if (stored_bits == 6)
        u.to_top = repeat4(1 << 10, 1 << 4, 1 << 6, 1);
    if (stored_bits == 4)
        u.to_top = (u16v)splat32(codec->high_first ? 0x10000100 : 0x01001000);
    return u;
}

ALWAYS_INLINE Codes load_codes(const uint8_t *src, const Unpacker *u, unsigned stored_bits) {
    if (stored_bits == 8)
        return (Codes){load_8bit(src) * u->to_top, load_8bit(src) & u->magnitude_mask};
    const u16v top = (stored_bits == 4 ? load_4bit(src) : load_6bit(src)) * u->to_top;
    return (Codes){top, (top & BF16_MAGNITUDE) >> (16 - stored_bits)};
}

/* What code_values() adds to scale by a safe power of two, given as bf16 plus u->rebias. A zero
 * takes nothing.
 */
ALWAYS_INLINE u16v exponent_offsets(Codes codes, u16v offset) {
    return unless_zero(codes.magnitudes, offset);
}

/* Right for all but NaN and Inf. */
ALWAYS_INLINE u16v code_values(Codes codes, u16v offsets, const Unpacker *u, unsigned stored_bits) {
    const u16v index = stored_bits == 4 ? codes.magnitudes : min16(codes.magnitudes, splat16(8));
    const u16v normalised = codes.magnitudes - lookup(u->corrections, index);
    return (normalised * u->to_bf16 + offsets) | (codes.top & BF16_SIGN);
}

ALWAYS_INLINE u16v unscaled_values(Codes codes, const Unpacker *u, unsigned stored_bits) {
    if (stored_bits != 4)
        return code_values(codes, exponent_offsets(codes, splat16(BF16_ONE + u->rebias)), u,
                           stored_bits);
    /* FP4 has so few values that looking up both of their bytes is quicker. */
    static const uint8_t low[16] = {0, 0, 0x80, 0xc0, 0, 0x40, 0x80, 0xc0,
                                    0, 0, 0x80, 0xc0, 0, 0x40, 0x80, 0xc0};
    static const uint8_t high[16] = {0,    0x3f, 0x3f, 0x3f, 0x40, 0x40, 0x40, 0x40,
                                     0x80, 0xbf, 0xbf, 0xbf, 0xc0, 0xc0, 0xc0, 0xc0};
    return lookup(load_table(low), codes.top >> 12) | lookup(load_table(high), codes.top >> 12)
                                                          << 8;
}

/* Above last_ordinary for a NaN or an Inf. */
ALWAYS_INLINE u16v how_special(Codes codes, const Unpacker *u) {
    return (codes.top & u->special_mask) ^ u->special_flip;
}

ALWAYS_INLINE u16v with_specials(u16v values, Codes codes, const Unpacker *u) {
    const u16v special = how_special(codes, u);
    const u16v sign = u->specials == NAN_FOR_MINUS_0 ? splat16(0) : codes.top & BF16_SIGN;
    const u16v last_number = u->last_ordinary + (uint16_t)(u->specials == INF_AND_NAN ? 0x100 : 0);
    values = if_greater16(special, u->last_ordinary, sign | BF16_INF, values);
    return if_greater16(special, last_number, sign | (F32_NAN >> 16), values);
}

/* INT8 codes at the top of 32-bit lanes, as f32: over 2^24 for that place, and over 64. */
ALWAYS_INLINE Pair int8_values(Pair top) {
    return (Pair){(u32v)(__builtin_convertvector((i32v)top.first, f32v) * 0x1p-30F),
                  (u32v)(__builtin_convertvector((i32v)top.second, f32v) * 0x1p-30F)};
}

/* Exactly, and 2^24 times the codes: that and their 64 are what INT8_REBIAS takes away. */
enum { INT8_REBIAS = -((127 + 24 + 6) << 7) };

ALWAYS_INLINE u16v int8_as_bf16(u16v bytes) {
    const i32v even = (i32v)((u32v)bytes << 24), odd = (i32v)((u32v)bytes << 8 & 0xff000000);
    return interleave_high_halves((Pair){(u32v) __builtin_convertvector(even, f32v),
                                         (u32v) __builtin_convertvector(odd, f32v)});
}

#endif
