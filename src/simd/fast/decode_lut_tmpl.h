/* Packed codes to f16 or bf16, by looking each up in its block's short lut. */
#ifndef MXCVT_FAST_DECODE_LUT_TMPL_H
#define MXCVT_FAST_DECODE_LUT_TMPL_H

#include "primitives.h"

/* The luts of a step. `block_units` is 1, 2, or 4 for more. */
ALWAYS_INLINE Bytes load_palettes(const uint8_t *luts, const uint16_t *offsets,
                                  unsigned block_units) {
    const uint8_t *lut = luts + offsets[0];
    Bytes tables = {load_table(lut), load_table(lut + SHORT_LUT)};
    UNROLL
    for (unsigned unit = block_units; unit < LANES128; unit += block_units) {
        lut = luts + offsets[unit / block_units];
        tables.low = insert_table(tables.low, lut, unit);
        tables.high = insert_table(tables.high, lut + SHORT_LUT, unit);
    }
    return tables;
}

ALWAYS_INLINE Bytes look_up(Bytes tables, u8v index) {
    return (Bytes){shuffle_units(tables.low, index), shuffle_units(tables.high, index)};
}

/* ---- FP4, all of whose codes are in the lut ---- */

ALWAYS_INLINE u8v load_nibbles(const uint8_t *src, bool high_first) {
    const u16v bytes = load_8bit(src);
    return (u8v)(high_first ? bytes >> 4 | bytes << 8 : bytes | bytes << 4) & 15;
}

/* ---- FP8, to bf16 ----
 *
 * The lut has the subnormal codes and the first normal binade. A code that is k binades above
 * that has the same rounded mantissa, and k more in its exponent. */

typedef struct Extender {
    u8v binade, binades_mask;
    unsigned mantissa_bits;
    u8v largest_code, largest_exponent; /* of those seen */
} Extender;

ALWAYS_INLINE Bytes extend_palette(Extender *e, Bytes tables, u8v codes) {
    const u8v magnitudes = codes & 0x7f;
    const u8v above = subtract8(magnitudes, e->binade) & e->binades_mask;
    const Bytes first = look_up(tables, magnitudes - above);
    const u8v exponents = add8(first.high, (u8v)((u16v)above >> e->mantissa_bits));
    e->largest_code = max8(e->largest_code, magnitudes);
    e->largest_exponent = max8(e->largest_exponent, exponents);
    return bf16_bytes(first.low, exponents, codes);
}

typedef enum Packing { NIBBLES, NIBBLES_HIGH_FIRST, FP4_BYTES, FP8_BYTES } Packing;

ALWAYS_INLINE bool paint_loop(uint8_t *dst, const uint8_t *src, size_t count,
                              const uint16_t *offsets, const uint8_t *luts, const Codec *codec,
                              Packing packing, unsigned block_units) {
    const unsigned bits = packing <= NIBBLES_HIGH_FIRST ? 4 : 8, m = codec->element->mantissa_bits;
    const unsigned shift = block_units < 4 ? UNIT_SHIFT + block_units - 1 : codec->block_shift;
    const bool stream = can_stream(dst, codec);
    Extender e = {
        .binade = splat8(1U << m), .binades_mask = splat8(0xffU << m), .mantissa_bits = m};

    FOR_EACH_OVERLAPPING (first, count, UNROLLED) {
        const uint8_t *piece = src + first / 8 * bits;
        prefetch(piece, WRITE_AHEAD, (size_t)UNROLLED / 8 * bits);
        UNROLL
        for (size_t i = 0; i < UNROLLED; i += VECTOR_BYTES) {
            const uint8_t *step = piece + i / 8 * bits;
            const Bytes tables =
                load_palettes(luts, offsets + (first >> shift) + (i >> shift), block_units);
            const Bytes values =
                packing == FP8_BYTES ? extend_palette(&e, tables, (u8v)load(step))
                : packing == FP4_BYTES
                    ? look_up(tables, (u8v)load(step) & 15)
                    : look_up(tables, load_nibbles(step, packing == NIBBLES_HIGH_FIRST));
            write_vectors(dst + 2 * first, 2 * i, join_by_128(join_bytes(values)), stream);
        }
    }
    return !any_less8(splat8(codec->element->max_code), e.largest_code) &&
           !any_less8(splat8(254), e.largest_exponent);
}

ALWAYS_INLINE bool paint_any_blocks(uint8_t *dst, const uint8_t *src, size_t count,
                                    const uint16_t *offsets, const uint8_t *luts,
                                    const Codec *codec, Packing packing) {
    if (codec->block_shift == UNIT_SHIFT)
        return paint_loop(dst, src, count, offsets, luts, codec, packing, 1);
    if (codec->block_shift == UNIT_SHIFT + 1)
        return paint_loop(dst, src, count, offsets, luts, codec, packing, 2);
    return paint_loop(dst, src, count, offsets, luts, codec, packing, 4);
}

static inline bool decode_fp8_lut(uint8_t *dst, const uint8_t *src, size_t count,
                                  const uint16_t *offsets, const uint8_t *luts,
                                  const Codec *codec) {
    return paint_any_blocks(dst, src, count, offsets, luts, codec, FP8_BYTES);
}

static inline bool decode_fp4_lut(uint8_t *dst, const uint8_t *src, size_t count,
                                  const uint16_t *offsets, const uint8_t *luts,
                                  const Codec *codec) {
    if (codec->stored_bits == 8)
        return paint_any_blocks(dst, src, count, offsets, luts, codec, FP4_BYTES);
    return codec->high_first
               ? paint_any_blocks(dst, src, count, offsets, luts, codec, NIBBLES_HIGH_FIRST)
               : paint_any_blocks(dst, src, count, offsets, luts, codec, NIBBLES);
}

#endif
