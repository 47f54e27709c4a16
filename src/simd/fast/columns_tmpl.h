/* Blocks that are columns. Each element of a row has a scale of its own. Under E8M0, these work
 * on the scales' codes in 16-bit lanes, where the general kernels need a float for each. Under wide
 * scales, column_maxima() compares values as they are stored, where those would make each an f32.
 *
 * column_scales() keeps 128 columns' maxima in registers, and walks down the rows. It applies the
 * scale rule to their bf16 bits, and rounding to odd has kept all that the rule looks at.
 *
 * decode_columns() adds each scale to an exponent: FP4's 1.5 is the bf16 0x3fc0, and under the
 * scale 129 it is 0x3fc0 + (2 << 7). That is exact under a safe scale. It declines NaN and Inf, and
 * any other scale on an element that is not zero.
 * The driver gives neither column_scales() nor decode_columns() INT8, or a call that saturates to
 * f16.
 */
#ifndef MXCVT_FAST_COLUMNS_TMPL_H
#define MXCVT_FAST_COLUMNS_TMPL_H

#include "encode_common_tmpl.h"
#include "simd/decode_tmpl.h"
#include "simd/maxima_tmpl.h"

ALWAYS_INLINE void column_scales(uint8_t *scales, const uint8_t *src, size_t row_bytes, size_t rows,
                                 size_t count, const ScaleRule *rule, mxcvt_type wide) {
    const u16v carry = splat16(rule->carry >> 16);
    const u16v emax = splat16((unsigned)max_exponent(rule->element));
    FOR_EACH_OVERLAPPING (first, count, UNROLLED) {
        u16v maxima[UNROLLED / LANES16] = {{0}};
        for (size_t row = 0; row < rows; row++) {
            const uint8_t *columns = src + row * row_bytes + first * wide_size(wide);
            UNROLL
            for (size_t v = 0; v < COUNT_OF(maxima); v++)
                maxima[v] = max16(maxima[v], load_words(columns, v * LANES16, source_of(wide)) &
                                                 BF16_MAGNITUDE);
        }
        UNROLL
        for (size_t v = 0; v < COUNT_OF(maxima); v++)
            store_low_bytes(scales + first + v * LANES16,
                            if_greater16(maxima[v], splat16(BF16_INF - 1), splat16(255),
                                         subtract16((maxima[v] + carry) >> 7, emax)));
    }
}

#define DEFINE_COLUMN_SCALES(slot, type)                                                           \
    static inline void TIERED(slot##_##type)(uint8_t *scales, const uint8_t *src,                  \
                                             size_t row_bytes, size_t rows, size_t count,          \
                                             const ScaleRule *rule) {                              \
        slot(scales, src, row_bytes, rows, count, rule, MXCVT_##type);                             \
    }
FOR_WIDE_TYPES(DEFINE_COLUMN_SCALES, column_scales)

/* It reads along four rows at a time, which a CPU foresees better than reading down them. */
ALWAYS_INLINE void column_maxima(uint8_t *maxima, const uint8_t *src, size_t row_bytes, size_t rows,
                                 size_t count, mxcvt_type wide) {
    enum { ROWS = 4, BYTES = 2 * CACHE_LINE };
    for (size_t row = 0; row < rows; row += ROWS) {
        FOR_EACH_OVERLAPPING (first, count * wide_size(wide), BYTES) {
            UNROLL
            for (size_t i = 0; i < BYTES; i += VECTOR_BYTES) {
                u32v top = load(maxima + first + i);
                UNROLL
                for (size_t r = 0; r < ROWS; r++) {
                    const uint8_t *at = src + MIN(row + r, rows - 1) * row_bytes + first + i;
                    if (i % CACHE_LINE == 0)
                        prefetch(at, ROWS * row_bytes, 1);
                    top = larger(top, load_magnitudes(at, wide), wide);
                }
                store(maxima + first + i, top);
            }
        }
    }
}

#define DEFINE_COLUMN_MAXIMA(slot, type)                                                           \
    static inline void TIERED(slot##_##type)(uint8_t *maxima, const uint8_t *src,                  \
                                             size_t row_bytes, size_t rows, size_t count) {        \
        slot(maxima, src, row_bytes, rows, count, MXCVT_##type);                                   \
    }
FOR_WIDE_TYPES(DEFINE_COLUMN_MAXIMA, column_maxima)

ALWAYS_INLINE bool decode_columns_loop(Run run, const Codec *codec, mxcvt_type wide,
                                       unsigned stored_bits) {
    const Unpacker u = make_unpacker(codec, stored_bits);
    const uint16_t least = (uint16_t)((SAFE_SCALE_MIN >> 16) + u.rebias);
    const bool stream = can_stream(run.dst, codec);
    u16v most_special = {0}, widest = {0}, top = {0};
    for (size_t first = 0; first < run.count; first += RUN_MULTIPLE) {
        prefetch(run.src + first / 8 * stored_bits, WRITE_AHEAD, 1);
        prefetch_output(run.dst + first * wide_size(wide), RUN_MULTIPLE * wide_size(wide), stream);
        UNROLL
        for (size_t lane = 0; lane < RUN_MULTIPLE; lane += LANES16) {
            const Codes codes = load_codes(
                run.src + first / 8 * stored_bits + lane / 8 * stored_bits, &u, stored_bits);
            const u16v scale = load_8bit(run.scales + first + lane);
            const u16v offset = (scale << 7) + (uint16_t)u.rebias;
            if (stored_bits == 8)
                most_special = max16(most_special, how_special(codes, &u));
            top = max16(top, scale);
            widest = max_unsigned16(widest, exponent_offsets(codes, offset - least));
            store_bf16_lanes(run.dst, first + lane,
                             code_values(codes, exponent_offsets(codes, offset), &u, stored_bits),
                             wide, stream);
        }
    }
    return !any_bit((u32v)(subtract16(most_special, u.last_ordinary) |
                           subtract16(top, splat16(MAX_FINITE_EXPONENT)) |
                           subtract16(widest, splat16((SAFE_SCALE_MAX - SAFE_SCALE_MIN) >> 16))));
}

ALWAYS_INLINE bool decode_columns(Run run, const Setup *setup, mxcvt_type wide) {
    const Codec *codec = &setup->codec;
    switch (codec->stored_bits) {
    case 4: return decode_columns_loop(run, codec, wide, 4);
    case 6: return decode_columns_loop(run, codec, wide, 6);
    default: return decode_columns_loop(run, codec, wide, 8);
    }
}

FOR_WIDE_TYPES(DEFINE_FAST_KERNEL, decode_columns)

#endif
