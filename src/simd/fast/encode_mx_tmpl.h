/* Wide values to codes under E8M0 scales, without floating-point arithmetic.
 *
 * Parameter: a way to hold and round a step, from planes_tmpl.h if the tier has included that, and
 * else from words_tmpl.h:
 *
 *   Step, Origins, Spread, Rounder, STEPS_ARE_IN_ORDER
 *   make_rounder(plan, bits)
 *   is_worth_reading_scales(codec, bits)
 *   load_step(src, i, ...)
 *   read_group(steps, src, ...)      loads them, and gives a table of their blocks' exponents,
 *                                    each raised where the scale rule says
 *   reads_twice(source)              whether that is quicker than keeping a group's steps
 *   step_again(steps, src, s, ...)   does whichever it is
 *   make_spread(spread, table, ...)  from an origin for each block of a group
 *   spread_origins(spread, s)        those of a step
 *   load_origins(origins, shift, r)  likewise, from a byte for each block of any size
 *   raise_top(top, step), top_exponents(top)   keep track of the largest exponent
 *   underflows(step, origins, bits)      nonzero if a value that is not zero has an origin of 0
 *   round_step(step, origins, ...)   its codes; row 1 is the binade below the smallest value
 *
 * An origin of 0 may stand for a negative one. That is right for zeros alone, so underflows make
 * the kernel decline, as NaN and Inf do.
 */
#ifndef MXCVT_FAST_ENCODE_MX_TMPL_H
#define MXCVT_FAST_ENCODE_MX_TMPL_H

#ifndef MXCVT_FAST_MX_BYTES_TMPL_H
#include "mx_words_tmpl.h"
#endif

ALWAYS_INLINE unsigned rebias_of(Source source) { return source == FROM_F16_BITS ? 127 - 15 : 0; }

typedef struct Chooser {
    unsigned carry; /* for doubled magnitudes */
    u8v above, below;
    u8v top; /* of the exponents seen */
} Chooser;

/* Reads a group, and stores its scales. Returns false if there are underflows. */
ALWAYS_INLINE bool choose_scales(Chooser *c, Step *steps, Spread *spread, uint8_t *scales,
                                 const uint8_t *group, const Rounder *r, Source source,
                                 unsigned bits) {
    const u8v exponents = __builtin_expect(c->carry == 0, 1)
                              ? read_group(steps, group, 0, r, source, bits)
                              : read_group(steps, group, c->carry, r, source, bits);
    const u8v codes =
        subtract8(exponents + ((u8v)(exponents != 0) & splat8(rebias_of(source))), c->above);
    const u8v origins = subtract8(codes, c->below);
    memcpy(scales, &codes, GROUP / MX_BLOCK);
    c->top = max8(c->top, exponents);
    make_spread(spread, origins, r);
    if (__builtin_expect(!any_less8(origins, splat8(1)), 1))
        return true;

    u8v found = {0};
    UNROLL
    for (size_t s = 0; s < GROUP_STEPS; s++)
        found |= underflows(step_again(steps, group, s, source), spread_origins(spread, s), bits);
    return !any_bit((u32v)found);
}

ALWAYS_INLINE void round_group(uint8_t *dst, const Step *steps, const Spread *spread,
                               const uint8_t *group, const Rounder *r, const Writer *w,
                               Source source, unsigned bits) {
    u8v codes[GROUP_STEPS];
    UNROLL
    for (size_t s = 0; s < GROUP_STEPS; s++) {
        if (reads_twice(source))
            fetch_next_run(group, s);
        else
            fetch_share(group, s, 1, source);
        codes[s] = round_step(step_again(steps, group, s, source), spread_origins(spread, s), r,
                              source, bits, true);
        if (s % 2)
            write_steps(dst, (s - 1) * VECTOR_BYTES, codes[s - 1], codes[s], w, bits);
    }
}

ALWAYS_INLINE bool choose_and_round(uint8_t *dst, uint8_t *scales, const uint8_t *src, size_t count,
                                    const Plan *plan, Source source, unsigned bits) {
    const TypeInfo *element = plan->codec.element;
    const Rounder rounder = make_rounder(plan, bits);
    const Writer writer = make_writer(dst, &plan->codec, STEPS_ARE_IN_ORDER);
    Chooser chooser = {.carry = plan->rule.carry >> 15,
                       .above = splat8((unsigned)max_exponent(element)),
                       .below = splat8(rows_below_scale(element) + rebias_of(source))};
    Step steps[GROUP_STEPS];
    Spread spreads[MAX_RUN / GROUP], *spread = spreads;

    FOR_EACH_OVERLAPPING (first, count, GROUP) {
        const uint8_t *group = src + first * source_size(source);
        if (!choose_scales(&chooser, steps, spread, scales + first / MX_BLOCK, group, &rounder,
                           source, bits))
            return false;
        if (reads_twice(source))
            spread++;
        else
            round_group(codes_at(dst, first, &writer, bits), steps, spread, group, &rounder,
                        &writer, source, bits);
    }
    spread = spreads;
    if (reads_twice(source)) {
        FOR_EACH_OVERLAPPING (first, count, GROUP)
            round_group(codes_at(dst, first, &writer, bits), steps, spread++,
                        src + first * source_size(source), &rounder, &writer, source, bits);
    }
    return !any_less8(splat8(source == FROM_F16_BITS ? 30 : 254), chooser.top);
}

/* Returns the least of them. `top` is raised to the greatest code. */
ALWAYS_INLINE u8v find_origins(uint8_t *origins, u8v *top, const uint8_t *scales, size_t blocks,
                               const TypeInfo *element) {
    const u8v below = splat8(rows_below_scale(element));
    u8v least = splat8(255);
    for (size_t b = 0; b < blocks; b += VECTOR_BYTES) {
        u8v codes = (u8v)load(scales + b);
        if (blocks - b < VECTOR_BYTES) {
            const u8v used = (u8v)(byte_numbers() < (uint8_t)(blocks - b));
            codes = (codes & used) | (~used & E8M0_ONE);
        }
        store(origins + b, (u32v)subtract8(codes, below));
        least = min8(least, subtract8(codes, below));
        *top = max8(*top, codes);
    }
    return least;
}

ALWAYS_INLINE bool round_as_given(uint8_t *dst, const uint8_t *scales, const uint8_t *src,
                                  size_t count, const Plan *plan, Source source, unsigned bits) {
    const Rounder rounder = make_rounder(plan, bits);
    const Writer writer = make_writer(dst, &plan->codec, STEPS_ARE_IN_ORDER);
    const unsigned shift = plan->codec.block_shift;
    const Lookahead ahead = plan->lookahead;
    uint8_t origins[MAX_RUN + SLACK];
    u8v top_code = {0}, top = {0}, found = {0};
    const bool has_tiny_scales = any_less8(
        find_origins(origins, &top_code, scales, ((count - 1) >> shift) + 1, plan->codec.element),
        splat8(1));

    FOR_EACH_OVERLAPPING (first, count, UNROLLED) {
        const uint8_t *piece = src + first * source_size(source);
        uint8_t *out = codes_at(dst, first, &writer, bits);
        u8v codes[UNROLLED / VECTOR_BYTES];
        UNROLL
        for (size_t s = 0; s < COUNT_OF(codes); s++) {
            const size_t i = s * VECTOR_BYTES;
            if (i * source_size(source) % CACHE_LINE == 0)
                fetch(piece + i * source_size(source), VECTOR_BYTES * source_size(source), ahead);
            const Origins own =
                load_origins(origins + (first >> shift) + (i >> shift), shift, &rounder);
            const Step step = load_step(piece, i, &rounder, source, bits);
            top = raise_top(top, step);
            if (__builtin_expect(has_tiny_scales, 0))
                found |= underflows(step, own, bits);
            codes[s] = round_step(step, own, &rounder, source, bits, false);
            if (s % 2)
                write_steps(out, i - VECTOR_BYTES, codes[s - 1], codes[s], &writer, bits);
        }
    }
    return !any_less8(splat8(254), max8(top_code, top_exponents(top))) && !any_bit((u32v)found);
}

ALWAYS_INLINE bool quantize_to_bits(uint8_t *dst, uint8_t *scales, const uint8_t *src, size_t count,
                                    const Plan *plan, Source source, unsigned bits) {
    if (!plan->chooses_scales)
        return is_worth_reading_scales(&plan->codec, bits) &&
               round_as_given(dst, scales, src, count, plan, source, bits);
    return (source == FROM_F16 && bits == 4 &&
            choose_and_round(dst, scales, src, count, plan, FROM_F16_BITS, bits)) ||
           choose_and_round(dst, scales, src, count, plan, source, bits);
}

ALWAYS_INLINE bool encode_mx(uint8_t *dst, uint8_t *scales, const uint8_t *src, size_t count,
                             const Plan *plan, mxcvt_type wide) {
    const Source source = source_of(wide);
    switch (plan->codec.element->bits) {
    case 4: return quantize_to_bits(dst, scales, src, count, plan, source, 4);
    case 6: return quantize_to_bits(dst, scales, src, count, plan, source, 6);
    default: return quantize_to_bits(dst, scales, src, count, plan, source, 8);
    }
}

#endif
