/* Packed codes to f16 or bf16, by looking each up in its block's palette. */
#ifndef MXCVT_PALETTE_TMPL_H
#define MXCVT_PALETTE_TMPL_H

#include "bytes.h"
#include "vector/unpack_tmpl.h"

/* The palettes of the step from element i on. `block_units` is 1, 2, or 4 for more. */
ALWAYS_INLINE Planes load_palettes(const Palette *palettes, const uint8_t *which, size_t i,
                                   unsigned block_shift, unsigned block_units) {
    which += i >> block_shift;
    Planes tables = {load_table(palettes[*which].low), load_table(palettes[*which].high)};
    UNROLL
    for (unsigned unit = block_units; unit < STEP_UNITS; unit += block_units) {
        const Palette *palette = &palettes[which[unit / block_units]];
        tables.low = insert_table(tables.low, palette->low, unit);
        tables.high = insert_table(tables.high, palette->high, unit);
    }
    return tables;
}

ALWAYS_INLINE Planes look_up(Planes tables, u8v index) {
    return (Planes){shuffle_units(tables.low, index), shuffle_units(tables.high, index)};
}

ALWAYS_INLINE void store_step(uint8_t *dst, Halves values, bool stream) {
    const Pair joined = join_units(values);
    store_or_stream(dst, joined.first, stream);
    store_or_stream(dst + VECTOR_BYTES, joined.second, stream);
}

/* ---- FP4, all of whose codes are in the palette ---- */

ALWAYS_INLINE u8v load_nibbles(const uint8_t *src, bool high_first) {
    const u16v bytes = load_8bit(src);
    return (u8v)(high_first ? bytes >> 4 | bytes << 8 : bytes | bytes << 4) & 15;
}

/* ---- FP8 and FP6, to bf16 ----
 *
 * The palette has the subnormal codes and the first normal binade. A code that is k binades above
 * that has the same rounded mantissa, and k more in its exponent. */

typedef struct Extender {
    u8v binade, binades_mask;
    unsigned mantissa_bits;
    u8v largest_code, largest_exponent; /* of those seen */
} Extender;

ALWAYS_INLINE Halves extend_palette(Extender *e, Planes tables, u8v magnitudes, u8v signs) {
    const u8v above = subtract8(magnitudes, e->binade) & e->binades_mask;
    const Planes doubled = look_up(tables, magnitudes - above);
    const u8v exponents = add8(doubled.high, (u8v)((u16v)above >> e->mantissa_bits));
    e->largest_code = max8(e->largest_code, magnitudes);
    e->largest_exponent = max8(e->largest_exponent, exponents);
    return halves_of((Planes){doubled.low | ((u8v)((u16v)exponents << 7) & 0x80),
                              (signs & 0x80) | ((u8v)((u16v)exponents >> 1) & 0x7f)});
}

/* 6-bit codes at the tops of their bytes. */
ALWAYS_INLINE u8v load_sixes(const uint8_t *src) {
    const u16v to_top = repeat4(1 << 10, 1 << 4, 1 << 6, 1);
    return in_order(
        pack_bytes(load_6bit(src) * to_top >> 8, load_6bit(src + LANES16 / 8 * 6) * to_top >> 8));
}

typedef enum Packing { NIBBLES, NIBBLES_HIGH_FIRST, FP4_BYTES, SIXES, FP8_BYTES } Packing;

ALWAYS_INLINE bool paint_loop(uint8_t *dst, const uint8_t *src, size_t count, const uint8_t *which,
                              const Palette *palettes, const Codec *codec, Packing packing,
                              unsigned block_units) {
    const unsigned bits = packing <= NIBBLES_HIGH_FIRST ? 4 : packing == SIXES ? 6 : 8;
    const unsigned m = codec->element->mantissa_bits;
    const unsigned shift = block_units < 4 ? UNIT_SHIFT + block_units - 1 : codec->block_shift;
    const bool stream = can_stream(dst, codec);
    Extender e = {
        .binade = splat8(1U << m), .binades_mask = splat8(0xffU << m), .mantissa_bits = m};

    for (size_t first = 0; first < count; first += RUN_STEP) {
        prefetch(src, WRITE_AHEAD, 1);
        prefetch_output(dst + 2 * first, 2 * (size_t)RUN_STEP, stream);
        UNROLL
        for (size_t i = first; i < first + RUN_STEP;
             i += VECTOR_BYTES, src += (size_t)VECTOR_BYTES / 8 * bits) {
            const Planes tables = load_palettes(palettes, which, i, shift, block_units);
            Halves values;
            if (packing == FP8_BYTES)
                values = extend_palette(&e, tables, (u8v)load(src) & 0x7f, (u8v)load(src));
            else if (packing == SIXES)
                values = extend_palette(&e, tables, (u8v)((u16v)load_sixes(src) >> 2) & 0x1f,
                                        load_sixes(src));
            else if (packing == FP4_BYTES)
                values = halves_of(look_up(tables, (u8v)load(src) & 15));
            else
                values =
                    halves_of(look_up(tables, load_nibbles(src, packing == NIBBLES_HIGH_FIRST)));
            store_step(dst + 2 * i, values, stream);
        }
    }
    return !any_less8(splat8(codec->element->max_code), e.largest_code) &&
           !any_less8(splat8(254), e.largest_exponent);
}

ALWAYS_INLINE bool paint_any_blocks(uint8_t *dst, const uint8_t *src, size_t count,
                                    const uint8_t *which, const Palette *palettes,
                                    const Codec *codec, Packing packing) {
    if (STEP_UNITS > 1 && codec->block_shift == UNIT_SHIFT)
        return paint_loop(dst, src, count, which, palettes, codec, packing, 1);
    if (codec->block_shift == UNIT_SHIFT + 1)
        return paint_loop(dst, src, count, which, palettes, codec, packing, 2);
    return paint_loop(dst, src, count, which, palettes, codec, packing, 4);
}

static bool TIERED(paint)(uint8_t *dst, const uint8_t *src, size_t count, const uint8_t *which,
                          const Palette *palettes, const Codec *codec) {
    if (codec->element->bits == 8)
        return paint_any_blocks(dst, src, count, which, palettes, codec, FP8_BYTES);
    if (codec->element->bits == 6)
        return paint_any_blocks(dst, src, count, which, palettes, codec, SIXES);
    if (codec->stored_bits == 8)
        return paint_any_blocks(dst, src, count, which, palettes, codec, FP4_BYTES);
    return codec->high_first
               ? paint_any_blocks(dst, src, count, which, palettes, codec, NIBBLES_HIGH_FIRST)
               : paint_any_blocks(dst, src, count, which, palettes, codec, NIBBLES);
}

#endif
