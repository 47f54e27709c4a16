/* Encodes under E8M0 scales in integers, as encode_common_tmpl.h describes. It serves MX, blocks of
 * any other shape, packed-8, and plain casts, whose scale is 1.
 *
 * The scales are either read, or chosen here from the blocks' exponents. A block of FP4 whose
 * largest value is 12, with exponent field 130, gets the scale 130 - 2 = 128 and the offset 125.
 * Its value 3 has exponent field 128, so it is in binade 3, and rounds to the code of 1.5.
 *
 * It is exact because a power of two changes only a normal value's exponent.
 *
 * It declines a run with a NaN or an Inf. The offset of a *tiny* scale would be 0 or negative, and
 * saturates to 0. That is right only for zeros, so it declines any other value under such a scale.
 *
 * Parameter: MX_LANE_BITS, 8 or 16, the lanes in which a step is held and rounded. The file for
 * that width defines the types StepLanes, Offsets, GroupOffsets and Rounder, STEPS_ARE_IN_ORDER,
 * and:
 *
 *   make_rounder              the constants of rounding
 *   beats_general_kernel      whether to take a run whose scales are read
 *   reads_twice               whether loading a step again is quicker than keeping it
 *   make_step                 one step, from its two vectors of 16-bit lanes
 *   read_group                8 steps, and their blocks' exponents, raised where the rule says
 *   store_group_offsets       from a byte for each MX block of a group
 *   offsets_in_group          those of one step
 *   load_offsets              likewise, from the scale of each block of any size
 *   raise_top, top_exponents  keep track of the largest exponent
 *   underflows                nonzero if a value that is not zero has an offset of 0
 *   round_step                its codes
 */
#ifndef MXCVT_FAST_ENCODE_MX_TMPL_H
#define MXCVT_FAST_ENCODE_MX_TMPL_H

#if MX_LANE_BITS == 8
#include "mx_bytes_tmpl.h"
#elif MX_LANE_BITS == 16
#include "mx_words_tmpl.h"
#else
#error "MX_LANE_BITS must be 8 or 16"
#endif

/* Where a vector has one scale, its lanes can be put in order later, when they are bytes. */
ALWAYS_INLINE bool loads_by_128(Source source, bool chooses) {
    return !STEPS_ARE_IN_ORDER && chooses && is_converted(source);
}

ALWAYS_INLINE StepLanes load_step(const uint8_t *src, size_t s, const Rounder *r, Source source,
                                  unsigned bits, bool chooses) {
    const size_t i = s * VECTOR_BYTES;
    if (loads_by_128(source, chooses))
        return make_step(load_by_halves(src, i, source), load_by_halves(src, i + LANES16, source),
                         r, source, bits);
    return make_step(load_words(src, i, source), load_words(src, i + LANES16, source), r, source,
                     bits);
}

/* From the exponents as they are loaded to E8M0's bias. */
ALWAYS_INLINE unsigned rebias_of(Source source) { return source == FROM_F16_BITS ? 127 - 15 : 0; }

typedef struct MxRule {
    unsigned carry; /* as in ScaleRule, for doubled magnitudes */
    u8v emax, below_scale;
    u8v top; /* the largest exponent or scale seen */
} MxRule;

ALWAYS_INLINE MxRule make_mx_rule(const Setup *setup, Source source) {
    const TypeInfo *element = setup->codec.element;
    return (MxRule){.carry = setup->rule.carry >> 15,
                    .emax = splat8((unsigned)max_exponent(element)),
                    .below_scale = splat8(binades_below_scale(element) + rebias_of(source))};
}

/* The scales of the elements that are rounded next. */
typedef struct MxScales {
    GroupOffsets chosen;
    const uint8_t *given; /* a code for each block */
    unsigned block_shift;
} MxScales;

/* Reads the group from element `first` on, and stores its scales. Returns whether any is tiny. */
ALWAYS_INLINE bool choose_scales(MxScales *scales, MxRule *rule, StepLanes *steps, Run run,
                                 size_t first, const Rounder *r, Source source, unsigned bits) {
    const uint8_t *group = run.src + first * source_size(source);
    const u8v exponents = __builtin_expect(rule->carry == 0, 1)
                              ? read_group(steps, group, 0, r, source, bits)
                              : read_group(steps, group, rule->carry, r, source, bits);
    const u8v codes =
        subtract8(exponents + ((u8v)(exponents != 0) & splat8(rebias_of(source))), rule->emax);
    const u8v offsets = subtract8(codes, rule->below_scale);
    memcpy(run.scales + first / MX_BLOCK, &codes, GROUP / MX_BLOCK);
    rule->top = max8(rule->top, exponents);
    store_group_offsets(&scales->chosen, offsets, r);
    return any_less8(offsets, splat8(1));
}

/* Looks through a whole run's given scales. Returns whether any is tiny. */
ALWAYS_INLINE bool check_scales(MxRule *rule, const uint8_t *scales, size_t blocks) {
    u8v least = splat8(255);
    for (size_t b = 0; b < blocks; b += VECTOR_BYTES) {
        u8v codes = (u8v)load(scales + b);
        if (blocks - b < VECTOR_BYTES) {
            const u8v used = (u8v)(byte_numbers() < (uint8_t)(blocks - b));
            codes = (codes & used) | (~used & E8M0_ONE);
        }
        least = min8(least, codes);
        rule->top = max8(rule->top, codes);
    }
    return any_less8(least, rule->below_scale + 1);
}

ALWAYS_INLINE Offsets step_offsets(const MxScales *scales, size_t s, const MxRule *rule,
                                   const Rounder *r, bool chooses) {
    const unsigned shift = scales->block_shift;
    return chooses ? offsets_in_group(&scales->chosen, s)
                   : load_offsets(scales->given + (s * VECTOR_BYTES >> shift), shift,
                                  rule->below_scale, r);
}

/* Of the steps at `src`, which are loaded again unless they were `kept`. */
ALWAYS_INLINE bool any_underflows(const StepLanes *kept, const uint8_t *src, const MxScales *scales,
                                  const MxRule *rule, const Rounder *r, Source source,
                                  unsigned bits, bool chooses) {
    const size_t steps = (chooses ? GROUP : UNROLLED) / VECTOR_BYTES;
    u8v found = {0};
    UNROLL
    for (size_t s = 0; s < steps; s++)
        found |= underflows(kept ? kept[s] : load_step(src, s, r, source, bits, chooses),
                            step_offsets(scales, s, rule, r, chooses), bits);
    return any_bit((u32v)found);
}

ALWAYS_INLINE bool encode_mx_loop(Run run, const Setup *setup, Source source, unsigned bits,
                                  unsigned shift, bool chooses) {
    const TypeInfo *element = setup->codec.element;
    const Rounder r = make_rounder(element, bits);
    const Writer writer =
        make_writer(run.dst, &setup->codec, STEPS_ARE_IN_ORDER || loads_by_128(source, chooses));
    const Lookahead ahead = setup->lookahead;
    const bool two_passes = chooses && reads_twice(source), keeps_steps = chooses && !two_passes;
    const size_t size = chooses ? GROUP : UNROLLED;
    MxRule rule = make_mx_rule(setup, source);
    StepLanes steps[GROUP_STEPS];
    MxScales groups[MAX_RUN / GROUP], *next_group = groups, only = {.block_shift = shift};
    u8v top = {0};
    bool underflowed = false;
    bool has_tiny_scale =
        !chooses && check_scales(&rule, run.scales, ((run.count - 1) >> shift) + 1);

    if (two_passes) {
        FOR_EACH_OVERLAPPING (first, run.count, GROUP) {
            const uint8_t *src = run.src + first * source_size(source);
            MxScales *scales = next_group++;
            prefetch_in_first_pass(run, first);
            const bool any_tiny = choose_scales(scales, &rule, steps, run, first, &r, source, bits);
            if (__builtin_expect(any_tiny, 0) &&
                any_underflows(NULL, src, scales, &rule, &r, source, bits, true))
                return false;
        }
        next_group = groups;
    }
    FOR_EACH_OVERLAPPING (first, run.count, size) {
        const uint8_t *src = run.src + first * source_size(source);
        const MxScales *scales = two_passes ? next_group++ : &only;
        if (keeps_steps)
            has_tiny_scale = choose_scales(&only, &rule, steps, run, first, &r, source, bits);
        only.given = run.scales + (first >> shift);

        if (__builtin_expect(has_tiny_scale, 0) &&
            any_underflows(keeps_steps ? steps : NULL, src, scales, &rule, &r, source, bits,
                           chooses)) {
            /* This ends the loop. With a second exit, GCC would rebuild constants in it. */
            run.count = 0;
            underflowed = true;
        }

        uint8_t *dst = codes_at(run.dst, first, &writer, bits);
        u8v codes[GROUP_STEPS];
        UNROLL
        for (size_t s = 0; s < size / VECTOR_BYTES; s++) {
            if (keeps_steps)
                prefetch_half_step(src, s, 1, source);
            else if (two_passes)
                prefetch_in_second_pass(run, first, s);
            else
                prefetch_step(src, s, source, ahead);
            const StepLanes step =
                keeps_steps ? steps[s] : load_step(src, s, &r, source, bits, chooses);
            if (!chooses)
                top = raise_top(top, step);
            codes[s] = round_step(step, step_offsets(scales, s, &rule, &r, chooses), &r, source,
                                  bits, chooses);
            if (loads_by_128(source, chooses))
                codes[s] = quads_in_order(codes[s]);
            if (s % 2)
                write_steps(dst, (s - 1) * VECTOR_BYTES, codes[s - 1], codes[s], &writer, bits);
        }
    }
    const unsigned finite = source == FROM_F16_BITS ? MAX_FINITE_F16_EXPONENT : MAX_FINITE_EXPONENT;
    return !underflowed && !any_less8(splat8(finite), max8(rule.top, top_exponents(top)));
}

/* FP4 first tries f16's own bits, which saves converting them. That declines blocks below 2^-9. */
ALWAYS_INLINE bool encode_mx_to_bits(Run run, const Setup *setup, Source source, unsigned bits) {
    const unsigned shift = setup->codec.block_shift;
    if (!setup->chooses_scales) /* column blocks get a loop that does not test the shift */
        return beats_general_kernel(&setup->codec, bits) &&
               (shift == 0 ? encode_mx_loop(run, setup, source, bits, 0, false)
                           : encode_mx_loop(run, setup, source, bits, shift, false));
    return (source == FROM_F16 && bits == 4 &&
            encode_mx_loop(run, setup, FROM_F16_BITS, bits, shift, true)) ||
           encode_mx_loop(run, setup, source, bits, shift, true);
}

ALWAYS_INLINE bool encode_mx(Run run, const Setup *setup, mxcvt_type wide) {
    switch (setup->codec.element->bits) {
    case 4: return encode_mx_to_bits(run, setup, source_of(wide), 4);
    case 6: return encode_mx_to_bits(run, setup, source_of(wide), 6);
    default: return encode_mx_to_bits(run, setup, source_of(wide), 8);
    }
}

FOR_WIDE_TYPES(DEFINE_FAST_KERNEL, encode_mx)

#endif
