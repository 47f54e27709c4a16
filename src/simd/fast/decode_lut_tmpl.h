/* Decodes FP4 and FP8 to 16-bit types by table lookup.
 *
 * A block of FP4 has one scale and only 16 possible codes. So all its possible outputs fit in two
 * tables of 16 bytes, one for low bytes and one for high, and byte shuffles pick among them.
 *
 * FP8 has too many codes, but its binades repeat. Its tables have the bf16 mantissas and exponents
 * of the subnormal codes and of the first normal binade. A code that is k binades above that has
 * the same rounded mantissa, and k more in its exponent:
 *
 *     E4M3   s 0101 011  ->  entry 0001 011, and 4 more in its exponent
 *
 * driver/decode_lut.c has the general kernel fill the tables, so the results are the same by
 * construction. FP4 never declines. FP8 declines NaN and Inf, whether as codes or as results.
 */
#ifndef MXCVT_FAST_DECODE_LUT_TMPL_H
#define MXCVT_FAST_DECODE_LUT_TMPL_H

#include "primitives.h"

/* A step's tables, each in its block's 128 bits. `block_lanes` is 1, 2, or 4 for more. */
ALWAYS_INLINE Bytes load_luts(const uint8_t *luts, const uint16_t *offsets, unsigned block_lanes) {
    const uint8_t *lut = luts + offsets[0];
    Bytes tables = {load_table(lut), load_table(lut + SHORT_LUT)};
    UNROLL
    for (unsigned lane = block_lanes; lane < LANES128; lane += block_lanes) {
        lut = luts + offsets[lane / block_lanes];
        tables.low = insert_table(tables.low, lut, lane);
        tables.high = insert_table(tables.high, lut + SHORT_LUT, lane);
    }
    return tables;
}

ALWAYS_INLINE Bytes look_up(Bytes tables, u8v index) {
    return (Bytes){shuffle_bytes(tables.low, index), shuffle_bytes(tables.high, index)};
}

ALWAYS_INLINE u8v load_nibbles(const uint8_t *src, bool high_first) {
    const u16v bytes = load_8bit(src);
    return (u8v)(high_first ? bytes >> 4 | bytes << 8 : bytes | bytes << 4) & 15;
}

typedef struct Fp8Binades {
    u8v binade, binades_mask;
    unsigned mantissa_bits;
    u8v largest_code, largest_exponent; /* of those seen */
} Fp8Binades;

ALWAYS_INLINE Bytes look_up_fp8(Fp8Binades *e, Bytes tables, u8v codes) {
    const u8v magnitudes = codes & 0x7f;
    const u8v above = subtract8(magnitudes, e->binade) & e->binades_mask;
    const Bytes first = look_up(tables, magnitudes - above);
    const u8v exponents = add8(first.high, (u8v)((u16v)above >> e->mantissa_bits));
    e->largest_code = max8(e->largest_code, magnitudes);
    e->largest_exponent = max8(e->largest_exponent, exponents);
    return bf16_bytes(first.low, exponents, codes);
}

typedef enum Packing { NIBBLES, NIBBLES_HIGH_FIRST, FP4_BYTES, FP8_BYTES } Packing;

ALWAYS_INLINE bool decode_lut_loop(Run run, const Codec *codec, Packing packing,
                                   unsigned block_lanes) {
    const unsigned bits = packing <= NIBBLES_HIGH_FIRST ? 4 : 8, m = codec->element->mantissa_bits;
    const unsigned shift = block_lanes < 4 ? 3 + block_lanes : codec->block_shift;
    const bool stream = can_stream(run.dst, codec);
    Fp8Binades e = {
        .binade = splat8(1U << m), .binades_mask = splat8(0xffU << m), .mantissa_bits = m};

    FOR_EACH_OVERLAPPING (first, run.count, UNROLLED) {
        const uint8_t *src = run.src + first / 8 * bits;
        prefetch(src, WRITE_AHEAD, (size_t)UNROLLED / 8 * bits);
        UNROLL
        for (size_t i = 0; i < UNROLLED; i += VECTOR_BYTES) {
            const uint8_t *step = src + i / 8 * bits;
            const Bytes tables =
                load_luts(run.luts, run.lut_offsets + (first >> shift) + (i >> shift), block_lanes);
            const Bytes values =
                packing == FP8_BYTES ? look_up_fp8(&e, tables, (u8v)load(step))
                : packing == FP4_BYTES
                    ? look_up(tables, (u8v)load(step) & 15)
                    : look_up(tables, load_nibbles(step, packing == NIBBLES_HIGH_FIRST));
            write_vectors(run.dst + 2 * first, 2 * i, join_by_128(join_bytes(values)), stream);
        }
    }
    return !any_less8(splat8(codec->element->max_code), e.largest_code) &&
           !any_less8(splat8(254), e.largest_exponent);
}

ALWAYS_INLINE bool decode_any_blocks(const Run *run, const Codec *codec, Packing packing) {
    switch (codec->block_shift) {
    case 4: return decode_lut_loop(*run, codec, packing, 1);
    case 5: return decode_lut_loop(*run, codec, packing, 2);
    default: return decode_lut_loop(*run, codec, packing, 4);
    }
}

static inline bool TIERED(decode_fp8_lut_BF16)(const Run *run, const Setup *setup) {
    return decode_any_blocks(run, &setup->codec, FP8_BYTES);
}

/* The tables make it serve both bf16 and f16. */
static inline bool TIERED(decode_fp4_lut)(const Run *run, const Setup *setup) {
    if (setup->codec.stored_bits == 8)
        return decode_any_blocks(run, &setup->codec, FP4_BYTES);
    return setup->codec.high_first ? decode_any_blocks(run, &setup->codec, NIBBLES_HIGH_FIRST)
                                   : decode_any_blocks(run, &setup->codec, NIBBLES);
}

#endif
