/* bf16 to NVFP4 by thresholds, which depend only on the three mantissa bits of a block's scale.
 *
 * A block is a unit. What a group has for each block is in one vector, in tree_maxima()'s order.
 */
#ifndef MXCVT_NVFP4_TMPL_H
#define MXCVT_NVFP4_TMPL_H

#include "groups_tmpl.h"
#include "staircase_tmpl.h"

ALWAYS_INLINE Halves load_blocks(const uint8_t *group, size_t step) {
    return load_units(group + step * TWO_STEPS);
}

ALWAYS_INLINE u16v clamp_to_e4m3(u16v codes) {
    return min16(max16(codes, splat16(E4M3_MIN_NORMAL_CODE)), splat16(E4M3_MAX_CODE));
}

/* The amax rule, from doubled maxima. */
ALWAYS_INLINE u16v e4m3_codes(u16v maxima, u8v addends, u16v rebias) {
    return clamp_to_e4m3(((maxima >> 8) + rebias) * 8 + ((u16v)climb(addends, (u8v)maxima) & 0xff));
}

static bool TIERED(quantize_nvfp4)(uint8_t *dst, uint8_t *stored, const uint8_t *src, size_t count,
                                   const Plan *plan) {
    const Thresholds t = plan->thresholds;
    const Writer writer = make_writer(dst, &plan->codec);
    const u8v addends = load_table(plan->scale_codes.addends);
    const u16v rebias = splat16((unsigned)plan->scale_codes.rebias);
    const bool chooses = plan->chooses_scales;
    u16v faults = {0};

    FOR_EACH_PIECE (first, count, GROUP) {
        const uint8_t *group = src + 2 * first;
        uint8_t *out = codes_at(dst, first, &writer, 4);
        u16v folded[GROUP_STEPS];
        UNROLL
        for (size_t s = 0; s < GROUP_STEPS; s++) {
            fetch_share(group, s, 0, FROM_BF16);
            const Halves x = load_blocks(group, s);
            folded[s] = max_unsigned16(x.front + x.front, x.back + x.back);
        }
        const u16v maxima = tree_maxima(folded);
        faults |= subtract16(maxima, splat16(2 * BF16_INF - 1));

        u16v codes;
        if (chooses) {
            codes = e4m3_codes(maxima, addends, rebias);
            store_low_bytes(stored + first / UNIT, from_tree_order(codes));
        } else {
            codes = to_tree_order(load_8bit(stored + first / UNIT));
            faults |= codes ^ clamp_to_e4m3(codes);
        }
        const u16v mantissas = codes & 7;
        const u8v origins = (u8v)(lookup_words(t.origins, mantissas) + (codes >> 3 << 8));
        const Halves limits = interleave_words(lookup_words(t.low_limits, mantissas),
                                               lookup_words(t.high_limits, mantissas));
        u8v rounded[GROUP_STEPS];
        UNROLL
        for (unsigned s = 0; s < GROUP_STEPS; s++) {
            fetch_share(group, s, 1, FROM_BF16);
            const Halves x = load_blocks(group, s);
            const u16v origin = (u16v)shuffle_units(origins, word_index(s));
            const Halves v = {subtract16(x.front + x.front, origin),
                              subtract16(x.back + x.back, origin)};
            const u8v by_row = limits_by_row((u8v)(s < 4 ? limits.front : limits.back), s % 4 * 4);
            rounded[s] = signed_codes(round_to_fp4(v, by_row), pack_signs(x.front, x.back), 4);
            if (s % 2)
                write_steps(out, (s - 1) * VECTOR_BYTES, rounded[s - 1], rounded[s], &writer, 4);
        }
    }
    return !any_bit((u32v)faults);
}

#endif
