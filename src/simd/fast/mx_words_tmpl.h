/* The steps of encode_mx_tmpl.h in 16-bit lanes, for ISAs whose byte tables have only 16 entries.
 *
 * Parameters: the functions declared first.
 */
#ifndef MXCVT_FAST_MX_WORDS_TMPL_H
#define MXCVT_FAST_MX_WORDS_TMPL_H

#include "encode_common_tmpl.h"

/* A step's maxima, with each block's in two lanes of 128 bits. */
ALWAYS_INLINE u16v fold_blocks(u16v first, u16v second);
/* From tree_maxima() of those, a table that repeats the high bytes of the blocks' maxima. */
ALWAYS_INLINE u8v block_high_bytes(u16v root);

/* (a * b + 2^14) / 2^15. */
ALWAYS_INLINE u16v multiply_rounding(u16v a, u16v b);

typedef struct StepLanes {
    u16v first, second;
} StepLanes, Offsets;

/* Each offset is in both halves of its word, since broadcasting that takes only a load. */
typedef struct GroupOffsets {
    uint32_t words[GROUP / MX_BLOCK];
} GroupOffsets;

enum { STEPS_ARE_IN_ORDER = false };

typedef struct Rounder {
    /* Offsets are this much lower: FP4's to suit its thresholds, and FP8's by half a code. */
    u16v offset_bias;
    u8v fp4_limits;
    u16v to_cells;
    u8v first_subnormal, subnormals, max;
    /* By binade: the significand's last bit that is kept, what shifts that to the bottom, and the
     * codes that lie below the binade's significands. */
    u8v last_bits, multipliers, codes_below;
    u8v first_normal, last;
    unsigned mantissa_bits;
} Rounder;

ALWAYS_INLINE Rounder make_rounder(const TypeInfo *type, unsigned bits) {
    const unsigned m = type->mantissa_bits, pair_of_codes = 2 * BINADE >> m;
    const Fp4Thresholds t = fp4_thresholds(1, MXCVT_BF16);
    if (bits == 4)
        return (Rounder){.offset_bias = splat16((E8M0_ONE - 3) * BINADE - t.offset),
                         .fp4_limits = limits_by_interval((u8v)splat32(t.limits[0]), 0)};
    /* For 2 mantissa bits and for 3. A multiplier is the high byte of 2^15 over the last bit, but
     * binade 1 keeps no bit, and its 128 is the low byte. */
    static const uint8_t last_bits[2][16] = {
        {0, 0, 128, 64, 32, 32, 32, 32, 32, 32, 32, 32, 32, 32, 32, 32},
        {0, 0, 128, 64, 32, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16, 16}};
    static const uint8_t multipliers[2][16] = {{0, 128, 1, 2, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4},
                                               {0, 128, 1, 2, 4, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8}};
    return (Rounder){
        .offset_bias = splat16(bits == 8 ? pair_of_codes / 4 : 0),
        .to_cells = splat16(33U * 65536 / (2 * BINADE) << m),
        .first_subnormal = splat8(1U << m),
        .subnormals = splat8((m + 1) << m),
        .max = splat8(type->max_code),
        .last_bits = load_table(last_bits[m - 2]),
        .multipliers = load_table(multipliers[m - 2]),
        .codes_below = shift_up8(subtract8(byte_numbers() % 16, splat8(m + 2)), m),
        .first_normal = splat8(m + 2),
        .last = splat8(last_binade(m)),
        .mantissa_bits = m,
    };
}

/* Where subnormal codes abound, the general kernel rounds as this would, with less work. */
ALWAYS_INLINE bool beats_general_kernel(const Codec *codec, unsigned bits) {
    return bits == 4 || (bits == 8 && codec->scaled) || codec->block_shift < MX_BLOCK_SHIFT;
}

ALWAYS_INLINE bool reads_twice(Source source) { return source != FROM_F32; }

/* An f16 keeps its exponent in the high byte, and remembers in the low one any bit that is lost. */
ALWAYS_INLINE u16v doubled(u16v x, Source source) {
    x += x;
    return source == FROM_F16_BITS ? x >> 3 | (x & 14) : x;
}

ALWAYS_INLINE StepLanes make_step(u16v first, u16v second, const Rounder *r, Source source,
                                  unsigned bits) {
    (void)r, (void)source, (void)bits;
    return (StepLanes){first, second};
}

ALWAYS_INLINE u8v read_group(StepLanes *steps, const uint8_t *group, unsigned carry,
                             const Rounder *r, Source source, unsigned bits) {
    u16v folded[GROUP_STEPS];
    UNROLL
    for (size_t s = 0; s < GROUP_STEPS; s++) {
        const size_t i = s * VECTOR_BYTES;
        StepLanes x;
        if (source == FROM_F32) {
            prefetch_half_step(group, s, 0, source);
            x = steps[s] = make_step(load_by_halves(group, i, source),
                                     load_by_halves(group, i + LANES16, source), r, source, bits);
        } else {
            x = (StepLanes){(u16v)load(group + 2 * i), (u16v)load(group + 2 * (i + LANES16))};
        }
        folded[s] = fold_blocks(x.first & BF16_MAGNITUDE, x.second & BF16_MAGNITUDE);
    }
    u16v maxima = tree_maxima(folded);
    if (source == FROM_F16) /* of which only the maxima are converted in this pass */
        maxima = load_words((const uint8_t *)&maxima, 0, source);
    maxima = min_unsigned16(doubled(maxima, source), splat16(255 * BINADE));
    return block_high_bytes(maxima + (uint16_t)carry);
}

ALWAYS_INLINE void store_group_offsets(GroupOffsets *offsets, u8v table, const Rounder *r) {
    const u8v to_high_bytes = (u8v)(lane_numbers() * 0x01000100 + 0x00800080);
    store(offsets->words,
          (u32v)subtract16((u16v)shuffle_bytes(table, to_high_bytes), r->offset_bias));
    __asm__("" : "+m"(*offsets)); /* or the compiler would shuffle it out of the register */
}

ALWAYS_INLINE Offsets offsets_in_group(const GroupOffsets *offsets, size_t s) {
    return (Offsets){(u16v)splat32(offsets->words[s * VECTOR_BYTES / MX_BLOCK]),
                     (u16v)splat32(offsets->words[(s * VECTOR_BYTES + LANES16) / MX_BLOCK])};
}

/* An index of 128 gives each lane's low byte a zero. */
ALWAYS_INLINE Offsets load_offsets(const uint8_t *scales, unsigned block_shift, u8v below_scale,
                                   const Rounder *r) {
    const u8v first = (u8v)(lane_numbers16() >> MIN(block_shift, 7) << 8 | 128);
    const u8v second =
        (u8v)((lane_numbers16() + (uint16_t)LANES16) >> MIN(block_shift, 7) << 8 | 128);
    const Offsets own = block_shift == 0
                            ? (Offsets){load_8bit(scales) << 8, load_8bit(scales + LANES16) << 8}
                            : (Offsets){(u16v)shuffle_bytes(load_table(scales), first),
                                        (u16v)shuffle_bytes(load_table(scales), second)};
    const u16v below = ((u16v)below_scale << 8) + r->offset_bias;
    return (Offsets){subtract16(own.first, below), subtract16(own.second, below)};
}

ALWAYS_INLINE u8v raise_top(u8v top, StepLanes x) {
    return max8(top, max8((u8v)(x.first + x.first), (u8v)(x.second + x.second)));
}

ALWAYS_INLINE u8v top_exponents(u8v top) { return (u8v)((u16v)top >> 8); }

ALWAYS_INLINE u8v underflows(StepLanes x, Offsets offsets, unsigned bits) {
    (void)bits;
    const u16v both =
        ((u16v)(offsets.first == 0) & x.first) | ((u16v)(offsets.second == 0) & x.second);
    return (u8v)(both + both);
}

/* Shifts each significand by a multiplication. That rounds ties up, so an even result is first
 * lowered by one. FP6 has few enough binades for a table. */
ALWAYS_INLINE u8v round_any_binades(Words v, const Rounder *r, unsigned bits, bool bounded) {
    const Bytes x = split_bytes(v);
    const u8v binades = bounded && bits == 6 ? x.high : min8(x.high, splat8(15));
    const u8v significands = average8(x.low, splat8(255));
    const u8v even = (u8v)((significands & shuffle_bytes(r->last_bits, binades)) == 0);
    const Words lowered = join_bytes((Bytes){significands + even, {0}});
    const u8v multipliers = shuffle_bytes(r->multipliers, binades);
    const Words by = join_bytes((Bytes){multipliers & 128, multipliers & 127});
    const u8v rounded = pack_bytes(multiply_rounding(lowered.front, by.front),
                                   multiply_rounding(lowered.back, by.back));
    const u8v below =
        bits == 6 ? shuffle_bytes(r->codes_below, binades)
                  : shift_up8(subtract8(min8(x.high, r->last), r->first_normal), r->mantissa_bits);
    return min8(rounded + below, r->max);
}

/* Under ties to even, an even code owns both of its ties, and an odd one neither. So the first
 * multiplication cuts each pair of codes into 33 cells, and the second, by 1 / 16.5, deals out 17
 * and 16 of them in turn. 3972 is 65536 / 16.5, rounded up. */
ALWAYS_INLINE u16v round_normal_binade(u16v v, const Rounder *r) {
    return multiply_high(multiply_high(v, r->to_cells), splat16(3972));
}

/* A step with a subnormal code is rounded again. */
ALWAYS_INLINE u8v round_normal_binades(Words v, const Rounder *r) {
    const u8v codes = pack_bytes(round_normal_binade(v.front, r), round_normal_binade(v.back, r));
    if (__builtin_expect(!any_less8(codes - r->first_subnormal, r->subnormals), 1))
        return min8(subtract8(codes, r->subnormals), r->max);
    return round_any_binades(
        (Words){subtract16(v.front, r->offset_bias), subtract16(v.back, r->offset_bias)}, r, 8,
        false);
}

ALWAYS_INLINE u8v round_step(StepLanes x, Offsets offsets, const Rounder *r, Source source,
                             unsigned bits, bool bounded) {
    const Words v = {subtract16(doubled(x.first, source), offsets.first),
                     subtract16(doubled(x.second, source), offsets.second)};
    const u8v codes = bits == 4   ? round_to_fp4(v, r->fp4_limits)
                      : bits == 8 ? round_normal_binades(v, r)
                                  : round_any_binades(v, r, bits, bounded);
    return signed_codes(codes, pack_signs(x.first, x.second), bits);
}

#endif
