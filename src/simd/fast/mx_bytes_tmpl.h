/* The steps of encode_mx_tmpl.h in 8-bit lanes, for ISAs that can round within a byte. A step is a
 * vector of exponents and one of *classes*, which hold all else that rounding needs of an element.
 *
 * Parameters: struct Rounder, make_rounder(), and the functions declared first.
 */
#ifndef MXCVT_FAST_MX_BYTES_TMPL_H
#define MXCVT_FAST_MX_BYTES_TMPL_H

#include "encode_common_tmpl.h"

typedef struct Rounder Rounder;

ALWAYS_INLINE Bytes split_bytes_in_order(u16v first, u16v second);
ALWAYS_INLINE u8v exponent_bytes(Bytes x);
/* From each sign and mantissa. The class_bits() of a class are zero just if the mantissa is. */
ALWAYS_INLINE u8v classify(Bytes x, const Rounder *r, unsigned bits);
ALWAYS_INLINE uint8_t class_bits(unsigned bits);
/* The codes. Binades are `bounded` if none is past the largest value's. */
ALWAYS_INLINE u8v round_classes(u8v binades, u8v classes, const Rounder *r, unsigned bits,
                                bool bounded);
/* A table that repeats the maxima of a group's blocks. */
ALWAYS_INLINE u8v byte_maxima(const u8v v[GROUP_STEPS]);

typedef struct StepLanes {
    u8v exponents, classes;
} StepLanes;

typedef u8v Offsets, GroupOffsets;

enum { STEPS_ARE_IN_ORDER = true };

ALWAYS_INLINE bool beats_general_kernel(const Codec *codec, unsigned bits) {
    return (void)codec, (void)bits, true;
}

ALWAYS_INLINE bool reads_twice(Source source) { return (void)source, false; }

/* Of an f16's mantissa, FP4 needs two bits, and whether any other is set. */
ALWAYS_INLINE Bytes take_apart(u8v *exponents, u16v first, u16v second, Source source) {
    Bytes x = split_bytes_in_order(first, second);
    *exponents = source == FROM_F16_BITS ? x.high >> 2 & 31 : exponent_bytes(x);
    if (source == FROM_F16_BITS)
        x.low = x.high << 5 | min8(x.low, splat8(1));
    return x;
}

ALWAYS_INLINE StepLanes make_step(u16v first, u16v second, const Rounder *r, Source source,
                                  unsigned bits) {
    StepLanes step;
    step.classes = classify(take_apart(&step.exponents, first, second, source), r, bits);
    return step;
}

ALWAYS_INLINE u8v read_group(StepLanes *steps, const uint8_t *group, unsigned carry,
                             const Rounder *r, Source source, unsigned bits) {
    u8v raised[GROUP_STEPS];
    UNROLL
    for (size_t s = 0; s < GROUP_STEPS; s++) {
        prefetch_half_step(group, s, 0, source);
        const Bytes x = take_apart(&steps[s].exponents, load_words(group, s * VECTOR_BYTES, source),
                                   load_words(group, s * VECTOR_BYTES + LANES16, source), source);
        steps[s].classes = classify(x, r, bits);
        raised[s] = steps[s].exponents;
        if (carry != 0)
            raised[s] = add8(raised[s], (u8v)(x.low + x.low > splat8(255 - carry)) & 1);
    }
    return byte_maxima(raised);
}

ALWAYS_INLINE void store_group_offsets(GroupOffsets *offsets, u8v table, const Rounder *r) {
    (void)r;
    *offsets = table;
}

ALWAYS_INLINE Offsets offsets_in_group(const GroupOffsets *offsets, size_t s) {
    return shuffle_bytes(*offsets,
                         byte_numbers() / MX_BLOCK + (uint8_t)(s * VECTOR_BYTES / MX_BLOCK));
}

ALWAYS_INLINE Offsets load_offsets(const uint8_t *scales, unsigned block_shift, u8v below_scale,
                                   const Rounder *r) {
    const u8v blocks = byte_numbers() >> MIN(block_shift, 7);
    (void)r;
    return subtract8(block_shift == 0 ? (u8v)load(scales)
                                      : shuffle_bytes(load_table(scales), blocks),
                     below_scale);
}

ALWAYS_INLINE u8v raise_top(u8v top, StepLanes step) { return max8(top, step.exponents); }
ALWAYS_INLINE u8v top_exponents(u8v top) { return top; }

ALWAYS_INLINE u8v underflows(StepLanes step, Offsets offsets, unsigned bits) {
    return (u8v)(offsets == 0) & (step.exponents | (step.classes & class_bits(bits)));
}

ALWAYS_INLINE u8v round_step(StepLanes step, Offsets offsets, const Rounder *r, Source source,
                             unsigned bits, bool bounded) {
    (void)source;
    return round_classes(subtract8(step.exponents, offsets), step.classes, r, bits, bounded);
}

#endif
