/* NVFP4's search for the best scale, approximated in 16-bit integers. A block whose winner is not
 * clear is listed, and driver/search.c has the general kernel search it exactly.
 *
 * A block is divided once, by its first scale, into fixed point. Each of the 9 candidates is then a
 * multiplication by the ratio of two scales, which depends only on the first's mantissa:
 *
 *     3 over the first scale   24576, in units of 1 / 8192
 *     times 8 / 9              10922, in units of 1 / 4096
 *     less the nearest FP4     -1366
 *
 * The result is exact because the errors are bounded. An element over a candidate is right to 1.35
 * units. The distance to the nearest FP4 value changes no faster than its argument, so the root of
 * a block's 16 squared errors is right to 5.4 units. No candidate is above 1.75 times the first
 * scale. So one whose root is lower than every other's by 2 x 5.4 x 1.75, in the first's units,
 * wins the exact search too. SURE_MARGIN adds to that enough for SEARCH_MARGIN and for rounding in
 * f32.
 *
 * It also lists blocks whose candidates would leave E4M3's normal codes.
 *
 * Parameter: OWN_FP4_ERRORS, 1 if the tier defines fp4_errors(), and else 0.
 */
#ifndef MXCVT_FAST_NVFP4_SEARCH_TMPL_H
#define MXCVT_FAST_NVFP4_SEARCH_TMPL_H

#include "primitives.h"
#include "simd/search_tmpl.h"

enum {
    SURE_MARGIN = 20,
    CANDIDATES = SEARCH_E4M3_BELOW + 1 + SEARCH_E4M3_ABOVE,
    PAIRS = NVFP4_BLOCK / 2
};

/* Values in units of 1 / 4096, less the nearest FP4 value. Either will do in a tie. They are below
 * 8, or if they `fit`, below 6. */
ALWAYS_INLINE Words fp4_errors(Words v, bool fit);

#if !OWN_FP4_ERRORS
/* The nearest is looked up by quarters as far as 2, and from there by halves. */
ALWAYS_INLINE Words fp4_errors(Words v, bool fit) {
    static const uint8_t sixteenths[16] = {0,  8,  8,  16, 16, 24, 24, 32,
                                           32, 48, 48, 64, 64, 64, 96, 96};
    const u8v quarters = pack_bytes(v.front >> 10, v.back >> 10);
    const u8v index = min8(quarters, average8(quarters, splat8(7)));
    const Words nearest = join_bytes(
        (Bytes){{0}, shuffle_bytes(load_table(sixteenths), fit ? index : min8(index, splat8(15)))});
    return (Words){v.front - nearest.front, v.back - nearest.back};
}
#endif

/* Adding 2^23 leaves an integer in the low bits. The 1 offsets the truncation that follows. */
ALWAYS_INLINE u32v to_units(Pair magnitudes, u32v factor) {
    const f32v even = (f32v)multiply(magnitudes.first, factor) + (0x1p23F + 1);
    const f32v odd = (f32v)multiply(magnitudes.second, factor) + (0x1p23F + 1);
    return (u32v)interleave_low_halves((Pair){(u32v)even, (u32v)odd});
}

/* Sets columns[j] to elements 2j and 2j + 1 of each of LANES32 blocks, over the first scale, in
 * units of 1 / 8192. Pairs of bf16 can be transposed first, which lines them up with the factors.
 */
ALWAYS_INLINE void load_pairs(u32v *columns, const uint8_t *src, const float *factors, size_t count,
                              mxcvt_type wide) {
    const u32v units = multiply(load(factors), splat32(bits_of(8192)));
    UNROLL
    for (size_t j = 0; j < PAIRS; j++) {
        const size_t i = j * LANES16;
        const u32v factor = permute32(units, (lane_numbers() * 2 + (uint32_t)i) / NVFP4_BLOCK);
        if (i / RUN_MULTIPLE * RUN_MULTIPLE >= count) {
            columns[j] = splat32(0);
        } else if (wide == MXCVT_BF16) {
            columns[j] = (u32v)((u16v)load(src + 2 * i) & BF16_MAGNITUDE);
        } else {
            const Pair x = load_deinterleaved(src, i, wide);
            columns[j] =
                to_units((Pair){x.first & F32_MAGNITUDE, x.second & F32_MAGNITUDE}, factor);
        }
    }
    transpose(columns, PAIRS);
    UNROLL
    for (size_t j = 0; wide == MXCVT_BF16 && j < PAIRS; j++)
        columns[j] = to_units(deinterleave((u16v)columns[j]), units);
}

/* 32768 times the first scale over a candidate's, by the candidate and the first's mantissa.
 * SIXTEENTHS is the value of the E4M3 that is `code` places above 1. */
#define SIXTEENTHS(code) ((code) < 0 ? 16 + (code) : (code) < 8 ? 16 + 2 * (code) : 4 * (code))
#define RATIO(first, step) ((65536 * SIXTEENTHS(first) / SIXTEENTHS((first) + (step)) + 1) / 2)
#define RATIOS(step)                                                                               \
    {RATIO(0, step), RATIO(1, step), RATIO(2, step), RATIO(3, step),                               \
     RATIO(4, step), RATIO(5, step), RATIO(6, step), RATIO(7, step)}
static const uint16_t ratios[CANDIDATES][8] = {RATIOS(-2), RATIOS(-1), RATIOS(0),
                                               RATIOS(1),  RATIOS(2),  RATIOS(3),
                                               RATIOS(4),  RATIOS(5),  RATIOS(6)};

/* The candidates take turns, since each one's sum is a chain of slow steps. */
ALWAYS_INLINE void sum_errors(u32v sums[CANDIDATES], const u32v *columns, u32v first) {
    const u16v mantissas = interleave_low_halves((Pair){first, first}) & 7;
    u16v ratio[CANDIDATES];
    UNROLL
    for (size_t c = 0; c < CANDIDATES; c++) {
        ratio[c] = lookup_words(ratios[c], mantissas);
        sums[c] = splat32(0);
    }
    _Pragma("GCC unroll 1") for (size_t j = 0; j < PAIRS; j += 2) {
        UNROLL
        for (size_t c = 0; c < CANDIDATES; c++) {
            const Words errors = fp4_errors((Words){multiply_high((u16v)columns[j], ratio[c]),
                                                    multiply_high((u16v)columns[j + 1], ratio[c])},
                                            c > SEARCH_E4M3_BELOW);
            sums[c] = add_squares(add_squares(sums[c], errors.front), errors.back);
        }
    }
}

/* Moves `code` to the winner, and returns the lanes in which that is sure. */
ALWAYS_INLINE i32v find_winners(u32v *code, const u32v *columns) {
    const u32v first = *code, first_scale = (u32v)normal_e4m3_values(first);
    u32v least = splat32(F32_MAX), second = least, sums[CANDIDATES];
    sum_errors(sums, columns, first);
    UNROLL
    for (uint32_t c = 0; c < CANDIDATES; c++) {
        /* Bit 20 is the last of E4M3's mantissa. Errors sort as integers, and their last 4 bits can
         * name the candidate. */
        const f32v scale = (f32v)(first_scale + ((c - SEARCH_E4M3_BELOW) << 20));
        const u32v key =
            ((u32v)(__builtin_convertvector((i32v)sums[c], f32v) * (scale * scale)) & ~15U) | c;
        second = min32(second, max32(least, key));
        least = min32(least, key);
    }
    *code = first + (least & 15) - SEARCH_E4M3_BELOW;

    /* root(second) > root(least) + margin, squared twice. */
    const f32v margin = normal_e4m3_values(first) * (float)SURE_MARGIN;
    const f32v lead = (f32v)second - (f32v)(least & ~15U) - margin * margin;
    const i32v unclamped = first - (E4M3_MIN_NORMAL_CODE + SEARCH_E4M3_BELOW) <=
                           E4M3_MAX_CODE - E4M3_MIN_NORMAL_CODE - (CANDIDATES - 1);
    return unclamped & (lead > 0) & (lead * lead > 4 * margin * margin * (f32v)(least & ~15U));
}

ALWAYS_INLINE size_t nvfp4_search(uint16_t *unsure, uint8_t *scales, float *factors,
                                  const uint32_t *maxima, const uint8_t *src, size_t count,
                                  const ScaleRule *rule, mxcvt_type wide) {
    const size_t blocks = count / NVFP4_BLOCK;
    size_t found = 0;
    for (size_t b = 0; b < blocks; b += LANES32) {
        const uint8_t *first_block = src + b * NVFP4_BLOCK * wide_size(wide);
        prefetch_input(first_block, LANES32 * NVFP4_BLOCK * wide_size(wide));
        u32v columns[PAIRS];
        load_pairs(columns, first_block, factors + b, count - b * NVFP4_BLOCK, wide);
        const u32v first = load_scale_bytes(scales + b);
        u32v code = first;
        const i32v sure = find_winners(&code, columns);
        const u32v factor = reciprocal(1 / rule->tensor_scale, (u32v)normal_e4m3_values(code));
        store_scale_codes(scales + b, blend(sure, code, first), 1);
        store(factors + b, blend(sure, factor, load(factors + b)));

        /* A block of zeros keeps its scale. */
        const i32v open =
            ~sure & (load(maxima + b) != 0) & (lane_numbers() < (uint32_t)(blocks - b));
        for (unsigned lanes = lane_mask(open); lanes; lanes &= lanes - 1)
            unsure[found++] = (uint16_t)(b + (size_t)__builtin_ctz(lanes));
    }
    return found;
}

#define DEFINE_NVFP4_SEARCH(slot, type)                                                            \
    static inline size_t TIERED(slot##_##type)(uint16_t *unsure, uint8_t *scales, float *factors,  \
                                               const uint32_t *maxima, const uint8_t *src,         \
                                               size_t count, const ScaleRule *rule) {              \
        return slot(unsure, scales, factors, maxima, src, count, rule, MXCVT_##type);              \
    }
FOR_WIDE_TYPES(DEFINE_NVFP4_SEARCH, nvfp4_search)

#endif
