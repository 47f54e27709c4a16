/* Encodes bf16 as NVFP4 with no arithmetic on floats. Its scales are chosen here, or read.
 *
 * A block's scale is an E4M3, and so one of 8 mantissas times a power of two. For each mantissa, a
 * call finds once the bf16 values at which FP4's code changes. A block then looks up its mantissa's
 * thresholds, and adds its exponent to their offset:
 *
 *     scale 0 eeee mmm  ->  offset = offsets[mmm] + (eeee << 8),  limits = limits[mmm]
 *
 * encode_common_tmpl.h rounds by those. A block's scale comes from its maximum by a quotient table.
 *
 * It is exact because each threshold is found with the general kernel's own multiplication, and
 * under a safe tensor scale a power of two changes no rounding.
 *
 * It declines a run with a NaN or an Inf, or with a given scale that is not a normal E4M3.
 */
#ifndef MXCVT_FAST_ENCODE_NVFP4_TMPL_H
#define MXCVT_FAST_ENCODE_NVFP4_TMPL_H

#include "encode_common_tmpl.h"
#include "quotient_table_tmpl.h"

static inline void nvfp4_tables(Nvfp4Tables *tables, float tensor_scale) {
    const TypeInfo *e4m3 = &mxcvt_types[MXCVT_E4M3];
    for (size_t m = 0; m < 8; m++) {
        const Fp4Thresholds t = fp4_thresholds(1 / tensor_scale / (1 + (float)m / 8));
        tables->offsets[m] = (uint16_t)(t.offset - e4m3->bias * BINADE);
        tables->low_limits[m] = t.low_limits;
        tables->high_limits[m] = t.high_limit;
    }
    make_quotient_table(&tables->scale_codes, mxcvt_types[MXCVT_E2M1].max, tensor_scale, e4m3);
}

/* Each 128 bits get one block. What a group has for its blocks fills one vector, in the order that
 * tree_maxima() leaves. */
ALWAYS_INLINE Words load_blocks(const uint8_t *group, size_t step) {
    return load_by_128(group + 2 * step * VECTOR_BYTES);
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

typedef struct GroupThresholds {
    u16v offsets;
    Words limits;
} GroupThresholds;

/* The first pass, which chooses or reads the scales. Returns false to decline. */
ALWAYS_INLINE bool find_thresholds(GroupThresholds *groups, Run run, const Plan *plan) {
    const Nvfp4Tables t = plan->nvfp4;
    const u8v addends = load_table(t.scale_codes.addends);
    const u16v rebias = splat16((unsigned)t.scale_codes.rebias);
    const bool chooses = plan->chooses_scales;
    u16v top = {0}, faults = {0};

    FOR_EACH_OVERLAPPING (first, run.count, GROUP) {
        u16v codes;
        if (chooses) {
            const u16v maxima = doubled_maxima(run.src + 2 * first);
            top = max_unsigned16(top, maxima);
            codes = clamp_to_e4m3(((maxima >> 8) + rebias) * 8 +
                                  ((u16v)increments(addends, (u8v)maxima) & 0xff));
            store_low_bytes(run.scales + first / NVFP4_BLOCK, from_tree_order(codes));
        } else {
            UNROLL
            for (size_t i = 0; i < GROUP; i += LANES16)
                top = max_unsigned16(top, (u16v)load(run.src + 2 * (first + i)) << 1);
            codes = to_tree_order(load_8bit(run.scales + first / NVFP4_BLOCK));
            faults |= codes ^ clamp_to_e4m3(codes);
        }
        const u16v mantissas = codes & 7;
        *groups++ = (GroupThresholds){lookup_words(t.offsets, mantissas) + (codes >> 3 << 8),
                                      interleave_words(lookup_words(t.low_limits, mantissas),
                                                       lookup_words(t.high_limits, mantissas))};
    }
    return !any_bit((u32v)(faults | subtract16(top, splat16(2 * BF16_INF - 1))));
}

static inline bool TIERED(encode_nvfp4_BF16)(const Run *given, const Plan *plan) {
    const Run run = *given;
    GroupThresholds groups[MAX_RUN / GROUP], *next_group = groups;
    if (!find_thresholds(groups, run, plan))
        return false;

    const Writer writer = make_writer(run.dst, &plan->codec, true);
    FOR_EACH_OVERLAPPING (first, run.count, GROUP) {
        const GroupThresholds t = *next_group++;
        const uint8_t *src = run.src + 2 * first;
        uint8_t *dst = codes_at(run.dst, first, &writer, 4);
        u8v codes[GROUP_STEPS];
        UNROLL
        for (unsigned s = 0; s < GROUP_STEPS; s++) {
            prefetch_step(src, s, FROM_BF16, NEXT_RUN);
            const Words x = load_blocks(src, s);
            const u16v offset = (u16v)shuffle_bytes((u8v)t.offsets, word_index(s));
            const Words v = {subtract16(x.front + x.front, offset),
                             subtract16(x.back + x.back, offset)};
            const u8v limits =
                limits_by_interval((u8v)(s < 4 ? t.limits.front : t.limits.back), s % 4 * 4);
            codes[s] = signed_codes(round_to_fp4(v, limits), pack_signs(x.front, x.back), 4);
            if (s % 2)
                write_steps(dst, (s - 1) * VECTOR_BYTES, codes[s - 1], codes[s], &writer, 4);
        }
    }
    return true;
}

#endif
