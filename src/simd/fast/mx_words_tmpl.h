/* The steps of encode_mx_tmpl.h in 16-bit lanes, for ISAs whose byte tables have only 16 entries.
 *
 * Parameters: the two functions declared first.
 */
#ifndef MXCVT_FAST_MX_WORDS_TMPL_H
#define MXCVT_FAST_MX_WORDS_TMPL_H

#include "encode_common_tmpl.h"

/* A step's maxima, with each block's in two lanes of 128 bits. */
ALWAYS_INLINE u16v fold_blocks(u16v first, u16v second);
/* From tree_maxima() of those, a table that repeats the high bytes of the blocks' maxima. */
ALWAYS_INLINE u8v block_high_bytes(u16v root);

typedef struct Step {
    u16v first, second;
} Step, Offsets;

/* Each offset is in both halves of its word, since broadcasting that takes only a load. */
typedef struct GroupOffsets {
    uint32_t words[GROUP / MX_BLOCK];
} GroupOffsets;

enum { STEPS_ARE_IN_ORDER = false };

typedef struct Rounder {
    /* Offsets are this much lower: FP4's to suit its thresholds, and FP8's by half a code. */
    u16v offset_bias;
    u8v fp4_limits;
    u16v to_cells, subnormal_offset;
    u8v first_subnormal, subnormals, max;
    Rounder16 general;
} Rounder;

ALWAYS_INLINE Rounder make_rounder(const TypeInfo *type, unsigned bits) {
    const unsigned m = type->mantissa_bits, pair_of_codes = 2 * BINADE >> m;
    const Fp4Thresholds t = fp4_thresholds(1);
    if (bits == 4)
        return (Rounder){.offset_bias = splat16((E8M0_ONE - 3) * BINADE - t.offset),
                         .fp4_limits = limits_by_interval(
                             (u8v)splat32(t.low_limits | (uint32_t)t.high_limit << 16), 0)};
    return (Rounder){
        .offset_bias = splat16(bits == 8 ? pair_of_codes / 4 : 0),
        .to_cells = splat16(33U * 65536 / (2 * BINADE) << m),
        .subnormal_offset = splat16(-((m + 1) << 7)),
        .first_subnormal = splat8(1U << m),
        .subnormals = splat8((m + 1) << m),
        .max = splat8(type->max_code),
        .general = make_rounder16(type, true),
    };
}

/* Where subnormal codes abound, the general kernel rounds as this would, with less work. */
ALWAYS_INLINE bool beats_general_kernel(const Codec *codec, unsigned bits) {
    return bits == 4 || (bits == 8 && codec->scaled) || codec->block_shift < MX_BLOCK_SHIFT;
}

ALWAYS_INLINE bool reads_twice(Source source) {
    return source == FROM_BF16 || source == FROM_F16_BITS;
}

/* An f16 keeps its exponent in the high byte, and remembers in the low one any bit that is lost. */
ALWAYS_INLINE u16v doubled(u16v x, Source source) {
    x += x;
    return source == FROM_F16_BITS ? x >> 3 | (x & 14) : x;
}

ALWAYS_INLINE Step load_step(const uint8_t *src, size_t s, const Rounder *r, Source source,
                             unsigned bits) {
    (void)r, (void)bits;
    return (Step){load_words(src, s * VECTOR_BYTES, source),
                  load_words(src, s * VECTOR_BYTES + LANES16, source)};
}

ALWAYS_INLINE u8v read_group(Step *steps, const uint8_t *group, unsigned carry, const Rounder *r,
                             Source source, unsigned bits) {
    u16v folded[GROUP_STEPS];
    UNROLL
    for (size_t s = 0; s < GROUP_STEPS; s++) {
        if (!reads_twice(source))
            prefetch_half_step(group, s, 0, source);
        steps[s] = load_step(group, s, r, source, bits);
        folded[s] = fold_blocks(steps[s].first & BF16_MAGNITUDE, steps[s].second & BF16_MAGNITUDE);
    }
    const u16v maxima = min_unsigned16(doubled(tree_maxima(folded), source), splat16(255 * BINADE));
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

ALWAYS_INLINE u8v raise_top(u8v top, Step x) {
    return max8(top, max8((u8v)(x.first + x.first), (u8v)(x.second + x.second)));
}

ALWAYS_INLINE u8v top_exponents(u8v top) { return (u8v)((u16v)top >> 8); }

ALWAYS_INLINE u8v underflows(Step x, Offsets offsets, unsigned bits) {
    (void)bits;
    const u16v both =
        ((u16v)(offsets.first == 0) & x.first) | ((u16v)(offsets.second == 0) & x.second);
    return (u8v)(both + both);
}

ALWAYS_INLINE u16v round_any_binade(u16v v, const Rounder *r, unsigned bits) {
    return round16((bits == 8 ? subtract16(v, r->offset_bias) : v) >> 1, r->subnormal_offset,
                   &r->general, MXCVT_ROUND_NEAREST, false);
}

ALWAYS_INLINE u8v round_any_binades(Words v, const Rounder *r, unsigned bits) {
    return pack_bytes(round_any_binade(v.front, r, bits), round_any_binade(v.back, r, bits));
}

/* Under ties to even, an even code owns both of its ties, and an odd one neither. So the first
 * multiplication cuts each pair of codes into 33 cells, and the second, by 1 / 16.5, deals out 17
 * and 16 of them in turn. 3972 is 65536 / 16.5, rounded up. */
ALWAYS_INLINE u16v round_normal_binade(u16v v, const Rounder *r) {
    return multiply_high(multiply_high(v, r->to_cells), splat16(3972));
}

/* A step with a subnormal code is rounded again, in the general way. */
ALWAYS_INLINE u8v round_normal_binades(Words v, const Rounder *r) {
    const u8v codes = pack_bytes(round_normal_binade(v.front, r), round_normal_binade(v.back, r));
    if (__builtin_expect(!any_less8(codes - r->first_subnormal, r->subnormals), 1))
        return min8(subtract8(codes, r->subnormals), r->max);
    return round_any_binades(v, r, 8);
}

ALWAYS_INLINE u8v round_step(Step x, Offsets offsets, const Rounder *r, Source source,
                             unsigned bits, bool bounded) {
    (void)bounded;
    const Words v = {subtract16(doubled(x.first, source), offsets.first),
                     subtract16(doubled(x.second, source), offsets.second)};
    const u8v codes = bits == 4   ? round_to_fp4(v, r->fp4_limits)
                      : bits == 8 ? round_normal_binades(v, r)
                                  : round_any_binades(v, r, bits);
    return signed_codes(codes, pack_signs(x.first, x.second), bits);
}

#endif
