/* The steps of mx_tmpl.h in 16-bit lanes, for ISAs whose byte tables have only 16 entries.
 *
 * Parameters: the two functions declared first.
 */
#ifndef MXCVT_FAST_MX_WORDS_TMPL_H
#define MXCVT_FAST_MX_WORDS_TMPL_H

#include "encode_common_tmpl.h"

/* A step's maxima, with each block's in two units. */
ALWAYS_INLINE u16v fold_blocks(u16v first, u16v second);
/* From tree_maxima() of those, a table that repeats the high bytes of the blocks' maxima. */
ALWAYS_INLINE u8v block_high_bytes(u16v root);

typedef struct Step {
    u16v first, second;
} Step, Origins;

/* Each origin is in both halves of its word, since broadcasting that takes only a load. */
typedef struct Spread {
    uint32_t words[GROUP / MX_BLOCK];
} Spread;

enum { STEPS_ARE_IN_ORDER = false };

typedef struct Rounder {
    u16v nudge; /* by which origins are lowered */
    u8v fp4_limits;
    u16v to_cells, subnormal_offset;
    u8v first_subnormal, subnormals, max;
    Rounder16 general;
} Rounder;

ALWAYS_INLINE Rounder make_rounder(const Plan *plan, unsigned bits) {
    const TypeInfo *type = plan->codec.element;
    const Thresholds *t = &plan->thresholds;
    const unsigned m = type->mantissa_bits, pair_of_codes = 2 * ROW >> m;
    if (bits == 4)
        return (Rounder){
            .nudge = splat16(-(t->origins[0] + 3U * ROW)),
            .fp4_limits = limits_by_row(
                (u8v)splat32(t->low_limits[0] | (uint32_t)t->high_limits[0] << 16), 0)};
    return (Rounder){
        .nudge = splat16(bits == 8 ? pair_of_codes / 4 : 0),
        .to_cells = splat16(33U * 65536 / (2 * ROW) << m),
        .subnormal_offset = splat16(-((m + 1) << 7)),
        .first_subnormal = splat8(1U << m),
        .subnormals = splat8((m + 1) << m),
        .max = splat8(type->max_code),
        .general = make_rounder16(type, true),
    };
}

/* Where subnormal codes abound, the general kernel rounds as this would, with less ado. */
ALWAYS_INLINE bool is_worth_reading_scales(const Codec *codec, unsigned bits) {
    return bits == 4 || (bits == 8 && codec->scaled) || codec->block_shift < MX_BLOCK_SHIFT;
}

ALWAYS_INLINE bool reads_twice(Source source) {
    return source == FROM_BF16 || source == FROM_F16_BITS;
}

ALWAYS_INLINE u16v doubled(u16v x, Source source) {
    x += x;
    return source == FROM_F16_BITS ? x >> 3 | (x & 14) : x;
}

ALWAYS_INLINE Step load_step(const uint8_t *src, size_t i, const Rounder *r, Source source,
                             unsigned bits) {
    (void)r, (void)bits;
    return (Step){load_words(src, i, source), load_words(src, i + LANES16, source)};
}

ALWAYS_INLINE u8v read_group(Step *steps, const uint8_t *group, unsigned carry, const Rounder *r,
                             Source source, unsigned bits) {
    u16v folded[GROUP_STEPS];
    UNROLL
    for (size_t s = 0; s < GROUP_STEPS; s++) {
        if (!reads_twice(source))
            fetch_share(group, s, 0, source);
        steps[s] = load_step(group, s * VECTOR_BYTES, r, source, bits);
        folded[s] = fold_blocks(steps[s].first & BF16_MAGNITUDE, steps[s].second & BF16_MAGNITUDE);
    }
    const u16v maxima = min_unsigned16(doubled(tree_maxima(folded), source), splat16(255 * ROW));
    return block_high_bytes(maxima + (uint16_t)carry);
}

ALWAYS_INLINE Step step_again(const Step *steps, const uint8_t *group, size_t s, Source source) {
    return reads_twice(source) ? load_step(group, s * VECTOR_BYTES, NULL, source, 0) : steps[s];
}

ALWAYS_INLINE void make_spread(Spread *spread, u8v table, const Rounder *r) {
    const u8v to_high_bytes = (u8v)(lane_numbers() * 0x01000100 + 0x00800080);
    store(spread->words, (u32v)subtract16((u16v)shuffle_units(table, to_high_bytes), r->nudge));
    __asm__("" : "+m"(*spread)); /* or the compiler would shuffle it out of the register */
}

ALWAYS_INLINE Origins spread_origins(const Spread *spread, size_t s) {
    return (Origins){(u16v)splat32(spread->words[s * VECTOR_BYTES / MX_BLOCK]),
                     (u16v)splat32(spread->words[(s * VECTOR_BYTES + LANES16) / MX_BLOCK])};
}

ALWAYS_INLINE Origins load_origins(const uint8_t *origins, unsigned block_shift, const Rounder *r) {
    const u8v first = (u8v)(lane_numbers16() >> MIN(block_shift, 7) << 8 | 128);
    const u8v second =
        (u8v)((lane_numbers16() + (uint16_t)LANES16) >> MIN(block_shift, 7) << 8 | 128);
    const Origins own = block_shift == 0
                            ? (Origins){load_8bit(origins) << 8, load_8bit(origins + LANES16) << 8}
                            : (Origins){(u16v)shuffle_units(load_table(origins), first),
                                        (u16v)shuffle_units(load_table(origins), second)};
    return (Origins){subtract16(own.first, r->nudge), subtract16(own.second, r->nudge)};
}

ALWAYS_INLINE u8v raise_top(u8v top, Step x) {
    return max8(top, max8((u8v)(x.first + x.first), (u8v)(x.second + x.second)));
}

ALWAYS_INLINE u8v top_exponents(u8v top) { return (u8v)((u16v)top >> 8); }

ALWAYS_INLINE u8v underflows(Step x, Origins origins, unsigned bits) {
    (void)bits;
    const u16v both =
        ((u16v)(origins.first == 0) & x.first) | ((u16v)(origins.second == 0) & x.second);
    return (u8v)(both + both);
}

ALWAYS_INLINE u16v round_any_row(u16v v, const Rounder *r, unsigned bits) {
    return round16((bits == 8 ? subtract16(v, r->nudge) : v) >> 1, r->subnormal_offset, &r->general,
                   MXCVT_ROUND_NEAREST, false);
}

ALWAYS_INLINE u8v round_any_rows(Words v, const Rounder *r, unsigned bits) {
    return pack_bytes(round_any_row(v.front, r, bits), round_any_row(v.back, r, bits));
}

/* Under ties to even, an even code owns both of its ties, and an odd one neither. So the first
 * multiplication cuts each pair of codes into 33 cells, and the second, by 1 / 16.5, deals out 17
 * and 16 of them in turn. */
ALWAYS_INLINE u16v round_normal_row(u16v v, const Rounder *r) {
    return multiply_high(multiply_high(v, r->to_cells), splat16(3972));
}

ALWAYS_INLINE u8v round_normal_rows(Words v, const Rounder *r) {
    const u8v codes = pack_bytes(round_normal_row(v.front, r), round_normal_row(v.back, r));
    if (__builtin_expect(!any_less8(codes - r->first_subnormal, r->subnormals), 1))
        return min8(subtract8(codes, r->subnormals), r->max);
    return round_any_rows(v, r, 8);
}

ALWAYS_INLINE u8v round_step(Step x, Origins origins, const Rounder *r, Source source,
                             unsigned bits, bool bounded) {
    (void)bounded;
    const Words v = {subtract16(doubled(x.first, source), origins.first),
                     subtract16(doubled(x.second, source), origins.second)};
    const u8v codes = bits == 4   ? round_to_fp4(v, r->fp4_limits)
                      : bits == 8 ? round_normal_rows(v, r)
                                  : round_any_rows(v, r, bits);
    return signed_codes(codes, pack_signs(x.first, x.second), bits);
}

#endif
