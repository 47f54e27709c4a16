/* Encodes bf16 or f16 as NVFP4 with no arithmetic on floats. Its scales are chosen here, or read.
 *
 * A block's scale is an E4M3, and so one of 8 mantissas times a power of two. For each mantissa, a
 * call finds once the values at which FP4's code changes. A block then looks up its mantissa's
 * thresholds, and adds its exponent to their offset:
 *
 *     scale 0 eeee mmm  ->  offset = offsets[mmm] + eeee binades,  limits = limits[mmm]
 *
 * encode_common_tmpl.h rounds by those. A block's scale comes from its maximum by a quotient table.
 *
 * It is exact because each threshold is found with the general kernel's own multiplication, and
 * under a safe tensor scale a power of two changes no rounding.
 *
 * It declines a run with a NaN or an Inf, or with a given scale that is not a normal E4M3. From
 * f16, it declines a block so small that a subnormal could pass a threshold: below about 0.002.
 */
#ifndef MXCVT_FAST_ENCODE_NVFP4_TMPL_H
#define MXCVT_FAST_ENCODE_NVFP4_TMPL_H

#include "encode_common_tmpl.h"
#include "quotient_table_tmpl.h"

/* Lanes hold doubled magnitudes of bf16, and plain ones of f16. */
ALWAYS_INLINE unsigned fraction_bits(mxcvt_type wide) { return wide == MXCVT_F16 ? 10 : 8; }

ALWAYS_INLINE u16v unsigned_lanes(u16v x, mxcvt_type wide) {
    return wide == MXCVT_F16 ? x & BF16_MAGNITUDE : x + x;
}

/* f16's offsets are signed, and this range of tensor scales keeps them within 16 bits. */
ALWAYS_INLINE bool nvfp4_tables(Nvfp4Tables *tables, float tensor_scale, mxcvt_type wide) {
    const TypeInfo *e4m3 = &mxcvt_types[MXCVT_E4M3];
    if (wide == MXCVT_F16 ? !(tensor_scale >= 0x1p-32F && tensor_scale <= 0x1p8F)
                          : !is_safe_scale(tensor_scale))
        return false;
    const unsigned rebias = (unsigned)(e4m3->bias + 127 - mxcvt_types[wide].bias);
    for (size_t m = 0; m < 8; m++) {
        const Fp4Thresholds t = fp4_thresholds(1 / tensor_scale / (1 + (float)m / 8), wide);
        tables->offsets[m] = (uint16_t)(t.offset - (rebias << fraction_bits(wide)));
        for (size_t byte = 0; byte < 2; byte++) {
            tables->limits[byte][0][m] = (uint16_t)t.limits[byte];
            tables->limits[byte][1][m] = (uint16_t)(t.limits[byte] >> 16);
        }
    }
    make_quotient_table(&tables->scale_codes, (Divisors){mxcvt_types[MXCVT_E2M1].max, tensor_scale},
                        e4m3, wide);
    return true;
}

/* Each 128 bits get one block. What a group has for its blocks fills one vector, in the order that
 * tree_maxima() leaves. */
ALWAYS_INLINE Words load_blocks(const uint8_t *group, size_t step) {
    return load_by_128(group + 2 * step * VECTOR_BYTES);
}

ALWAYS_INLINE u16v group_maxima(const uint8_t *group) {
    u16v folded[GROUP_STEPS];
    UNROLL
    for (size_t s = 0; s < GROUP_STEPS; s++) {
        const Words x = load_blocks(group, s);
        folded[s] = max16(x.front & BF16_MAGNITUDE, x.back & BF16_MAGNITUDE);
    }
    return tree_maxima(folded);
}

ALWAYS_INLINE u16v clamp_to_e4m3(u16v codes) {
    return min16(max16(codes, splat16(E4M3_MIN_NORMAL_CODE)), splat16(E4M3_MAX_CODE));
}

typedef struct GroupThresholds {
    u16v offsets;
    Words limits[2]; /* their low bytes, and for f16 their high ones */
} GroupThresholds;

/* The first pass, which chooses or reads the scales. Returns false to decline. */
ALWAYS_INLINE bool find_thresholds(GroupThresholds *groups, Run run, const Setup *setup,
                                   mxcvt_type wide) {
    const Nvfp4Tables t = setup->nvfp4;
    const Divider divider = make_divider(&t.scale_codes, 0, wide);
    const bool chooses = setup->chooses_scales;
    u16v top = {0}, faults = {0};

    FOR_EACH_OVERLAPPING (first, run.count, GROUP) {
        u16v maxima = {0}, codes;
        prefetch_in_first_pass(run, first);
        if (chooses || wide == MXCVT_F16) {
            maxima = group_maxima(run.src + 2 * first);
        } else {
            UNROLL
            for (size_t i = 0; i < GROUP; i += LANES16)
                maxima = max16(maxima, (u16v)load(run.src + 2 * (first + i)) & BF16_MAGNITUDE);
        }
        top = max16(top, maxima);
        if (chooses) {
            codes = quotient_codes(maxima, divider, 3, wide);
            codes = clamp_to_e4m3(wide == MXCVT_F16 ? unless_zero(maxima, codes) : codes);
            store_low_bytes(run.scales + first / NVFP4_BLOCK, from_tree_order(codes));
        } else {
            codes = to_tree_order(load_8bit(run.scales + first / NVFP4_BLOCK));
            faults |= codes ^ clamp_to_e4m3(codes);
        }

        const u16v mantissas = codes & 7;
        u16v offsets = lookup_words(t.offsets, mantissas) + (codes >> 3 << fraction_bits(wide));
        if (wide == MXCVT_F16) {
            const u16v least_normal = splat16(1 << 10);
            faults |= if_greater16(least_normal, offsets, maxima, splat16(0));
            offsets = max16(offsets, least_normal);
        }
        groups->offsets = offsets;
        for (size_t byte = 0; byte < (wide == MXCVT_F16 ? 2 : 1); byte++)
            groups->limits[byte] = interleave_words(lookup_words(t.limits[byte][0], mantissas),
                                                    lookup_words(t.limits[byte][1], mantissas));
        groups++;
    }
    return !any_bit((u32v)(faults | subtract16(top, splat16(mxcvt_types[wide].max_code))));
}

ALWAYS_INLINE u8v step_limits(Words limits, unsigned s) {
    return limits_by_interval((u8v)(s < 4 ? limits.front : limits.back), s % 4 * 4);
}

/* As round_to_fp4(), where an interval is too long for its limit to fit in a byte. */
ALWAYS_INLINE u8v round_f16_to_fp4(Words v, Bytes limits) {
    const u8v intervals = min8(pack_bytes(v.front >> 10, v.back >> 10), splat8(7));
    const Words own = join_bytes(
        (Bytes){shuffle_bytes(limits.low, intervals), shuffle_bytes(limits.high, intervals)});
    return upper_fp4_codes(intervals) + pack_signs((u16v)((i16v)own.front > (i16v)v.front),
                                                   (u16v)((i16v)own.back > (i16v)v.back));
}

ALWAYS_INLINE bool encode_nvfp4(Run run, const Setup *setup, mxcvt_type wide) {
    GroupThresholds groups[MAX_RUN / GROUP], *next_group = groups;
    if (!find_thresholds(groups, run, setup, wide))
        return false;

    const Writer writer = make_writer(run.dst, &setup->codec, true);
    FOR_EACH_OVERLAPPING (first, run.count, GROUP) {
        const GroupThresholds t = *next_group++;
        const uint8_t *src = run.src + 2 * first;
        uint8_t *dst = codes_at(run.dst, first, &writer, 4);
        u8v codes[GROUP_STEPS];
        UNROLL
        for (unsigned s = 0; s < GROUP_STEPS; s++) {
            prefetch_in_second_pass(run, first, s);
            const Words x = load_blocks(src, s);
            const u16v offset = (u16v)shuffle_bytes((u8v)t.offsets, word_index(s));
            const Words v = {subtract16(unsigned_lanes(x.front, wide), offset),
                             subtract16(unsigned_lanes(x.back, wide), offset)};
            const u8v limits = step_limits(t.limits[0], s);
            codes[s] =
                signed_codes(wide == MXCVT_F16
                                 ? round_f16_to_fp4(v, (Bytes){limits, step_limits(t.limits[1], s)})
                                 : round_to_fp4(v, limits),
                             pack_signs(x.front, x.back), 4);
            if (s % 2)
                write_steps(dst, (s - 1) * VECTOR_BYTES, codes[s - 1], codes[s], &writer, 4);
        }
    }
    return true;
}

#define DEFINE_NVFP4_TABLES(slot, type)                                                            \
    static inline bool TIERED(slot##_##type)(Nvfp4Tables * tables, float tensor_scale) {           \
        return slot(tables, tensor_scale, MXCVT_##type);                                           \
    }
FOR_16_BIT_TYPES(DEFINE_NVFP4_TABLES, nvfp4_tables)
FOR_16_BIT_TYPES(DEFINE_FAST_KERNEL, encode_nvfp4)

#endif
