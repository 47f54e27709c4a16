/* Wide values to codes, under E8M0 scales or NVFP4's, without floating-point arithmetic.
 *
 * Parameters, for FP8 and FP6: a RowRounder from make_row_rounder(type), and
 *
 *   round_rows(v, rounder, mostly_normal)
 *
 * which gives the saturated codes of a step. In `v`, less the rounder's `nudge`, row 1 is the
 * binade below the type's smallest value.
 *
 * A chunk is read once, into steps and their maxima; then its scales are settled, and it is
 * rounded.
 */
#ifndef MXCVT_QUANTIZE_TMPL_H
#define MXCVT_QUANTIZE_TMPL_H

#include "origins_tmpl.h"

enum { CHUNK = 2048, TREE_STEPS = 8 };

typedef struct Chunk {
    Step steps[CHUNK / VECTOR_BYTES];
    uint16_t maxima[CHUNK / UNIT + SLACK];
    Blocks blocks;
    size_t count;
    const uint8_t *next; /* half of the source's next chunk is fetched during each pass */
} Chunk;

/* ---- Reading ---- */

ALWAYS_INLINE u16v read_tree(Step *steps, const uint8_t *src, size_t count, Source source) {
    u16v tree[TREE_STEPS];
    UNROLL
    for (size_t s = 0; s < TREE_STEPS; s++) {
        const size_t i = s * VECTOR_BYTES;
        tree[s] = splat16(0);
        if (i / RUN_STEP * RUN_STEP >= count)
            continue;
        if (i * source_size(source) % CACHE_LINE == 0)
            prefetch_input(src + i * source_size(source), VECTOR_BYTES * source_size(source));
        const Step step = steps[s] = load_step(src, i, source);
        tree[s] = max_unsigned16(step.doubled.front, step.doubled.back);
    }
    const u16v first =
        merge_maxima(merge_maxima(tree[0], tree[1], 0), merge_maxima(tree[2], tree[3], 0), 1);
    const u16v second =
        merge_maxima(merge_maxima(tree[4], tree[5], 0), merge_maxima(tree[6], tree[7], 0), 1);
    return maxima_in_order(merge_maxima(first, second, 2));
}

/* Returns false if there is a NaN or an Inf. */
ALWAYS_INLINE bool read_chunk(Chunk *chunk, const uint8_t *src, size_t count, Source source) {
    u16v largest = {0};
    for (size_t i = 0; i < count; i += (size_t)TREE_STEPS * VECTOR_BYTES) {
        const u16v maxima = read_tree(chunk->steps + i / VECTOR_BYTES,
                                      src + i * source_size(source), count - i, source);
        store(chunk->maxima + i / UNIT, (u32v)maxima);
        largest = max_unsigned16(largest, maxima);
    }
    chunk->count = count;
    const unsigned infinity = source == FROM_F16_BITS ? 31 * ROW : 255 * ROW;
    return !any_bit((u32v)subtract16(largest, splat16(infinity - 1)));
}

/* ---- Scales ---- */

ALWAYS_INLINE unsigned nudge_for(const TypeInfo *element) {
    return element->bits == 4 ? 0 : make_row_rounder(element).nudge;
}

/* Returns false if a tiny scale has more than zeros under it. */
ALWAYS_INLINE bool choose_scales(Chunk *chunk, uint8_t *stored, const Plan *plan, Source source) {
    const size_t count = chunk->count >> plan->codec.block_shift;
    const unsigned nudge = nudge_for(plan->codec.element);
    merge_units(chunk->maxima, chunk->count / UNIT, plan->codec.block_shift);
    u16v faults = {0};
    for (size_t b = 0; b < count; b += LANES16) {
        const u16v maxima = (u16v)load(chunk->maxima + b);
        const u16v codes =
            plan->nvfp4 ? e4m3_codes(maxima, plan) : e8m0_codes(maxima, &plan->rule, source);
        const u16v origins = plan->nvfp4
                                 ? e4m3_origins(chunk->blocks.limits + b, codes, &plan->thresholds)
                                 : e8m0_origins(codes, plan, nudge, source);
        store_low_bytes(stored + b, codes);
        store(chunk->blocks.origins + b, (u32v)origins);
        faults |= if_greater16(splat16((unsigned)(count - b)), lane_numbers16(),
                               (u16v)(origins == 0) & maxima, splat16(0));
    }
    return !any_bit((u32v)faults);
}

static bool tiny_scales_have_only_zeros(const Chunk *chunk, unsigned block_shift) {
    u16v faults = {0};
    for (size_t i = 0; i < chunk->count; i += VECTOR_BYTES) {
        const Halves x = chunk->steps[i / VECTOR_BYTES].doubled;
        const Halves origins =
            load_origins(&chunk->blocks, i, block_shift, sharing_of(block_shift));
        faults |= ((u16v)(origins.front == 0) & x.front) | ((u16v)(origins.back == 0) & x.back);
    }
    return !any_bit((u32v)faults);
}

/* Likewise, and for a scale that is NaN or an E4M3 subnormal. */
ALWAYS_INLINE bool accept_scales(Chunk *chunk, const uint8_t *stored, const Plan *plan,
                                 Source source) {
    const size_t count = ((chunk->count - 1) >> plan->codec.block_shift) + 1;
    const unsigned nudge = nudge_for(plan->codec.element);
    const u16v least = splat16(plan->nvfp4 ? E4M3_MIN_NORMAL_CODE : 0);
    const u16v most = splat16(plan->nvfp4 ? E4M3_MAX_CODE : 254);
    u16v faults = {0}, tiny = {0};
    for (size_t b = 0; b < count; b += LANES16) {
        const u16v codes = if_greater16(splat16((unsigned)(count - b)), lane_numbers16(),
                                        load_8bit(stored + b), most);
        const u16v origins = plan->nvfp4
                                 ? e4m3_origins(chunk->blocks.limits + b, codes, &plan->thresholds)
                                 : e8m0_origins(codes, plan, nudge, source);
        store(chunk->blocks.origins + b, (u32v)origins);
        faults |= subtract16(codes, most) | subtract16(least, codes);
        tiny |= (u16v)(origins == 0);
    }
    return !any_bit((u32v)faults) &&
           (!any_bit((u32v)tiny) || tiny_scales_have_only_zeros(chunk, plan->codec.block_shift));
}

/* ---- Rounding ---- */

/* Which of a block's limits each row has; see Thresholds. */
ALWAYS_INLINE u8v limits_by_row(const uint32_t *limits, bool for_each_unit) {
    static const uint8_t bytes[16] = {0x80, 0, 0x80, 1, 2, 2, 0x80, 0x80};
    const u8v index = load_table(bytes) + (for_each_unit ? 4 * unit_numbers() : splat8(0));
    return shuffle_units(load_table((const uint8_t *)limits), index);
}

ALWAYS_INLINE u8v round_to_fp4(Halves v, u8v limits) {
    static const uint8_t last_codes[16] = {0, 1, 1, 2, 4, 6, 7, 7};
    const Planes planes = planes_of(v);
    const u8v rows = min8(planes.high, splat8(7));
    return decrement_if_less(shuffle_units(load_table(last_codes), rows), planes.low,
                             shuffle_units(limits, rows));
}

typedef enum Target { TO_NVFP4, TO_FP4, TO_FP6, TO_FP8 } Target;

ALWAYS_INLINE void round_loop(uint8_t *dst, const Chunk *chunk, const Plan *plan, Target target,
                              Sharing sharing, bool packed) {
    const Codec codec = plan->codec;
    const unsigned bits = target == TO_FP8 ? 8 : target == TO_FP6 ? 6 : 4;
    const bool fnuz = target == TO_FP8 && codec.element->specials == NAN_FOR_MINUS_0;
    const bool stream = can_stream(dst, &codec);
    const RowRounder rounder =
        make_row_rounder(bits == 4 ? &mxcvt_types[MXCVT_E4M3] : codec.element);
    const uint32_t plain_limits[4] = {plan->thresholds.low_limits[0] |
                                      (uint32_t)plan->thresholds.high_limits[0] << 16};
    const u8v limits = limits_by_row(plain_limits, false);
    const size_t count = chunk->count;

    for (size_t first = 0; first < count; first += RUN_STEP) {
        prefetch_output(dst, 1, stream);
        UNROLL
        for (size_t i = first; i < first + RUN_STEP; i += VECTOR_BYTES) {
            const Step step = chunk->steps[i / VECTOR_BYTES];
            const Halves origins = load_origins(
                &chunk->blocks, i, target == TO_NVFP4 ? UNIT_SHIFT : codec.block_shift, sharing);
            const Halves v = {subtract16(step.doubled.front, origins.front),
                              subtract16(step.doubled.back, origins.back)};
            u8v codes = target == TO_NVFP4
                            ? round_to_fp4(v, limits_by_row(chunk->blocks.limits + i / UNIT, true))
                        : target == TO_FP4 ? round_to_fp4(v, limits)
                                           : round_rows(v, &rounder, target == TO_FP8);
            codes = signed_codes(
                codes, __builtin_expect(fnuz, 0) ? step.signs & (codes + 0x7f) : step.signs, bits);
            if (!packed)
                store_or_stream(dst, (u32v)codes, stream);
            else if (bits == 4)
                store_nibbles(dst, codes, codec.high_first);
            else
                store_codes(dst, codes, bits, splat16(0));
            dst += (size_t)VECTOR_BYTES / 8 * (packed ? bits : 8);
        }
    }
}

ALWAYS_INLINE void round_any_packing(uint8_t *dst, const Chunk *chunk, const Plan *plan,
                                     Target target, Sharing sharing) {
    if (target != TO_FP8 && plan->codec.stored_bits < 8)
        round_loop(dst, chunk, plan, target, sharing, true);
    else
        round_loop(dst, chunk, plan, target, sharing, false);
}

ALWAYS_INLINE void round_any_blocks(uint8_t *dst, const Chunk *chunk, const Plan *plan,
                                    Target target) {
    switch (sharing_of(plan->codec.block_shift)) {
    case WHOLE_UNITS: round_any_packing(dst, chunk, plan, target, WHOLE_UNITS); break;
    case HALF_UNITS: round_any_packing(dst, chunk, plan, target, HALF_UNITS); break;
    default: round_any_packing(dst, chunk, plan, target, NO_SHARING); break;
    }
}

static void round_chunk(uint8_t *dst, const Chunk *chunk, const Plan *plan) {
    if (plan->nvfp4)
        round_any_packing(dst, chunk, plan, TO_NVFP4, WHOLE_UNITS);
    else if (plan->codec.element->bits == 4)
        round_any_blocks(dst, chunk, plan, TO_FP4);
    else if (plan->codec.element->bits == 6)
        round_any_blocks(dst, chunk, plan, TO_FP6);
    else
        round_any_blocks(dst, chunk, plan, TO_FP8);
}

/* ---- The whole ---- */

ALWAYS_INLINE bool prepare_chunk(Chunk *chunk, uint8_t *stored, const uint8_t *src, size_t count,
                                 const Plan *plan, Source source) {
    if (!read_chunk(chunk, src, count, source))
        return false;
    return plan->chooses_scales ? choose_scales(chunk, stored, plan, source)
                                : accept_scales(chunk, stored, plan, source);
}

ALWAYS_INLINE bool quantize(uint8_t *dst, uint8_t *stored, const uint8_t *src, size_t count,
                            const Plan *plan, mxcvt_type wide) {
    const Source source = wide == MXCVT_BF16 ? FROM_BF16 : wide == MXCVT_F32 ? FROM_F32 : FROM_F16;
    const bool try_bits = wide == MXCVT_F16 && plan->codec.element->bits == 4;
    Chunk chunk;
    for (size_t i = 0; i < count; i += CHUNK) {
        const uint8_t *first = src + i * wide_size(wide);
        uint8_t *codes = stored + (i >> plan->codec.block_shift);
        const size_t size = MIN(count - i, CHUNK);
        if (!(try_bits && prepare_chunk(&chunk, codes, first, size, plan, FROM_F16_BITS)) &&
            !prepare_chunk(&chunk, codes, first, size, plan, source))
            return false;
        round_chunk(dst + i / 8 * plan->codec.stored_bits, &chunk, plan);
    }
    return true;
}

#endif
