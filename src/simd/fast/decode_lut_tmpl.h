/* Packed codes to f16 or bf16, by looking each up in its block's short palette. */
#ifndef MXCVT_FAST_DECODE_LUT_TMPL_H
#define MXCVT_FAST_DECODE_LUT_TMPL_H

#include "primitives.h"

/* The palettes of a step. `block_units` is 1, 2, or 4 for more. */
ALWAYS_INLINE Planes load_palettes(const uint8_t *palettes, const uint16_t *offsets,
                                   unsigned block_units) {
    const uint8_t *palette = palettes + offsets[0];
    Planes tables = {load_table(palette), load_table(palette + SHORT_PALETTE)};
    UNROLL
    for (unsigned unit = block_units; unit < STEP_UNITS; unit += block_units) {
        palette = palettes + offsets[unit / block_units];
        tables.low = insert_table(tables.low, palette, unit);
        tables.high = insert_table(tables.high, palette + SHORT_PALETTE, unit);
    }
    return tables;
}

ALWAYS_INLINE Planes look_up(Planes tables, u8v index) {
    return (Planes){shuffle_units(tables.low, index), shuffle_units(tables.high, index)};
}

/* ---- FP4, all of whose codes are in the palette ---- */

ALWAYS_INLINE u8v load_nibbles(const uint8_t *src, bool high_first) {
    const u16v bytes = load_8bit(src);
    return (u8v)(high_first ? bytes >> 4 | bytes << 8 : bytes | bytes << 4) & 15;
}

/* ---- FP8, to bf16 ----
 *
 * The palette has the subnormal codes and the first normal binade. A code that is k binades above
 * that has the same rounded mantissa, and k more in its exponent. */

typedef struct Extender {
    u8v binade, binades_mask;
    unsigned mantissa_bits;
    u8v largest_code, largest_exponent; /* of those seen */
} Extender;

ALWAYS_INLINE Planes extend_palette(Extender *e, Planes tables, u8v codes) {
    const u8v magnitudes = codes & 0x7f;
    const u8v above = subtract8(magnitudes, e->binade) & e->binades_mask;
    const Planes first = look_up(tables, magnitudes - above);
    const u8v exponents = add8(first.high, (u8v)((u16v)above >> e->mantissa_bits));
    e->largest_code = max8(e->largest_code, magnitudes);
    e->largest_exponent = max8(e->largest_exponent, exponents);
    return bf16_planes(first.low, exponents, codes);
}

typedef enum Packing { NIBBLES, NIBBLES_HIGH_FIRST, FP4_BYTES, FP8_BYTES } Packing;

ALWAYS_INLINE bool paint_loop(uint8_t *dst, const uint8_t *src, size_t count,
                              const uint16_t *offsets, const uint8_t *palettes, const Codec *codec,
                              Packing packing, unsigned block_units) {
    const unsigned bits = packing <= NIBBLES_HIGH_FIRST ? 4 : 8, m = codec->element->mantissa_bits;
    const unsigned shift = block_units < 4 ? UNIT_SHIFT + block_units - 1 : codec->block_shift;
    const bool stream = can_stream(dst, codec);
    Extender e = {
        .binade = splat8(1U << m), .binades_mask = splat8(0xffU << m), .mantissa_bits = m};

    FOR_EACH_PIECE (first, count, PIECE) {
        const uint8_t *piece = src + first / 8 * bits;
        prefetch(piece, WRITE_AHEAD, (size_t)PIECE / 8 * bits);
        UNROLL
        for (size_t i = 0; i < PIECE; i += VECTOR_BYTES) {
            const uint8_t *step = piece + i / 8 * bits;
            const Planes tables =
                load_palettes(palettes, offsets + (first >> shift) + (i >> shift), block_units);
            const Planes values =
                packing == FP8_BYTES ? extend_palette(&e, tables, (u8v)load(step))
                : packing == FP4_BYTES
                    ? look_up(tables, (u8v)load(step) & 15)
                    : look_up(tables, load_nibbles(step, packing == NIBBLES_HIGH_FIRST));
            write_vectors(dst + 2 * first, 2 * i, join_units(halves_of(values)), stream);
        }
    }
    return !any_less8(splat8(codec->element->max_code), e.largest_code) &&
           !any_less8(splat8(254), e.largest_exponent);
}

ALWAYS_INLINE bool paint_any_blocks(uint8_t *dst, const uint8_t *src, size_t count,
                                    const uint16_t *offsets, const uint8_t *palettes,
                                    const Codec *codec, Packing packing) {
    if (codec->block_shift == UNIT_SHIFT)
        return paint_loop(dst, src, count, offsets, palettes, codec, packing, 1);
    if (codec->block_shift == UNIT_SHIFT + 1)
        return paint_loop(dst, src, count, offsets, palettes, codec, packing, 2);
    return paint_loop(dst, src, count, offsets, palettes, codec, packing, 4);
}

static inline bool paint_fp8(uint8_t *dst, const uint8_t *src, size_t count,
                             const uint16_t *offsets, const uint8_t *palettes, const Codec *codec) {
    return paint_any_blocks(dst, src, count, offsets, palettes, codec, FP8_BYTES);
}

static inline bool paint_fp4(uint8_t *dst, const uint8_t *src, size_t count,
                             const uint16_t *offsets, const uint8_t *palettes, const Codec *codec) {
    if (codec->stored_bits == 8)
        return paint_any_blocks(dst, src, count, offsets, palettes, codec, FP4_BYTES);
    return codec->high_first
               ? paint_any_blocks(dst, src, count, offsets, palettes, codec, NIBBLES_HIGH_FIRST)
               : paint_any_blocks(dst, src, count, offsets, palettes, codec, NIBBLES);
}

#endif
