/* bf16 to NVFP4 by thresholds, which depend only on the three mantissa bits of a block's scale.
 *
 * A block is a unit. What a group has for each block is in one vector, in tree_maxima()'s order.
 */
#ifndef MXCVT_FAST_ENCODE_NVFP4_TMPL_H
#define MXCVT_FAST_ENCODE_NVFP4_TMPL_H

#include "encode_common_tmpl.h"
#include "quotient_table_tmpl.h"

ALWAYS_INLINE Words load_blocks(const uint8_t *group, size_t step) {
    return load_by_128(group + step * TWO_STEPS);
}

ALWAYS_INLINE u16v doubled_maxima(const uint8_t *group) {
    u16v folded[GROUP_STEPS];
    UNROLL
    for (size_t s = 0; s < GROUP_STEPS; s++) {
        const Words x = load_blocks(group, s);
        folded[s] = max_unsigned16(x.front + x.front, x.back + x.back);
    }
    return tree_maxima(folded);
}

ALWAYS_INLINE u16v clamp_to_e4m3(u16v codes) {
    return min16(max16(codes, splat16(E4M3_MIN_NORMAL_CODE)), splat16(E4M3_MAX_CODE));
}

/* The amax rule, from doubled maxima. */
ALWAYS_INLINE u16v e4m3_codes(u16v maxima, u8v addends, u16v rebias) {
    return clamp_to_e4m3(((maxima >> 8) + rebias) * 8 +
                         ((u16v)quotient_steps(addends, (u8v)maxima) & 0xff));
}

/* What rounding needs to know of a group's blocks. */
typedef struct GroupScales {
    u16v origins;
    Words limits;
} GroupScales;

/* Chooses or reads the scales. Returns false for a NaN, an Inf, or a scale that is not normal. */
ALWAYS_INLINE bool settle_scales(GroupScales *blocks, uint8_t *scales, const uint8_t *src,
                                 size_t count, const Plan *plan) {
    const Thresholds t = plan->thresholds;
    const u8v addends = load_table(plan->scale_codes.addends);
    const u16v rebias = splat16((unsigned)plan->scale_codes.rebias);
    const bool chooses = plan->chooses_scales;
    u16v top = {0}, faults = {0};

    FOR_EACH_OVERLAPPING (first, count, GROUP) {
        u16v codes;
        if (chooses) {
            const u16v maxima = doubled_maxima(src + 2 * first);
            top = max_unsigned16(top, maxima);
            codes = e4m3_codes(maxima, addends, rebias);
            store_low_bytes(scales + first / UNIT, from_tree_order(codes));
        } else {
            UNROLL
            for (size_t i = 0; i < GROUP; i += LANES16)
                top = max_unsigned16(top, (u16v)load(src + 2 * (first + i)) << 1);
            codes = to_tree_order(load_8bit(scales + first / UNIT));
            faults |= codes ^ clamp_to_e4m3(codes);
        }
        const u16v mantissas = codes & 7;
        *blocks++ = (GroupScales){lookup_words(t.origins, mantissas) + (codes >> 3 << 8),
                                  interleave_words(lookup_words(t.low_limits, mantissas),
                                                   lookup_words(t.high_limits, mantissas))};
    }
    return !any_bit((u32v)(faults | subtract16(top, splat16(2 * BF16_INF - 1))));
}

static bool encode_nvfp4(uint8_t *dst, uint8_t *scales, const uint8_t *src, size_t count,
                         const Plan *plan) {
    GroupScales groups[MAX_RUN / GROUP], *next_group = groups;
    if (!settle_scales(groups, scales, src, count, plan))
        return false;

    const Writer writer = make_writer(dst, &plan->codec, true);
    FOR_EACH_OVERLAPPING (first, count, GROUP) {
        const GroupScales b = *next_group++;
        uint8_t *out = codes_at(dst, first, &writer, 4);
        u8v codes[GROUP_STEPS];
        UNROLL
        for (unsigned s = 0; s < GROUP_STEPS; s++) {
            fetch_next_run(src + 2 * first, s);
            const Words x = load_blocks(src + 2 * first, s);
            const u16v origin = (u16v)shuffle_units((u8v)b.origins, word_index(s));
            const Words v = {subtract16(x.front + x.front, origin),
                             subtract16(x.back + x.back, origin)};
            const u8v limits =
                limits_by_row((u8v)(s < 4 ? b.limits.front : b.limits.back), s % 4 * 4);
            codes[s] = signed_codes(round_to_fp4(v, limits), pack_signs(x.front, x.back), 4);
            if (s % 2)
                write_steps(out, (s - 1) * VECTOR_BYTES, codes[s - 1], codes[s], &writer, 4);
        }
    }
    return true;
}

#endif
