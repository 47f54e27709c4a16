/* The parameters of mx_bytes_tmpl.h in NEON. Each significand is rounded by a shift of its own. */
#ifndef MXCVT_NEON_MX_BYTES_H
#define MXCVT_NEON_MX_BYTES_H

#include "fast_primitives.h"
#include "simd/fast/mx_bytes_tmpl.h"

struct Rounder {
    u8v first_normal, last, codes_in_binade, max;
};

ALWAYS_INLINE Rounder make_rounder(const TypeInfo *element, unsigned bits) {
    const unsigned m = bits == 4 ? 1 : element->mantissa_bits;
    return (Rounder){splat8(m + 2), splat8(last_binade(m)), splat8(1U << m),
                     splat8(element->max_code)};
}

ALWAYS_INLINE Bytes split_bytes_in_order(u16v first, u16v second) {
    return split_bytes((Words){first, second});
}

ALWAYS_INLINE u8v exponent_bytes(Bytes x) {
    return (u8v)vsraq_n_u8(U8(x.high + x.high), U8(x.low), 7);
}

ALWAYS_INLINE uint8_t class_bits(unsigned bits) { return (void)bits, 0x7f; }

/* The sign and the mantissa. */
ALWAYS_INLINE u8v classify(Bytes x, const Rounder *r, unsigned bits) {
    (void)r, (void)bits;
    return (u8v)vbslq_u8(vdupq_n_u8(0x80), U8(x.high), U8(x.low));
}

ALWAYS_INLINE u8v round_classes(u8v binades, u8v classes, const Rounder *r, unsigned bits,
                                bool bounded) {
    const u8v significand = classes | 0x80;
    /* Binade 0 shifts all 8 bits and the rounding bit out. Each normal one keeps m + 1. */
    const int8x16_t shift = (int8x16_t)(min8(binades, r->first_normal) - 9);
    /* The shift sends ties up, so an even result is first lowered by one. */
    const u8v even = ~(u8v)vshlq_u8(U8(significand), shift) & 1;
    const u8v rounded = (u8v)vrshlq_u8(U8(significand - even), shift);
    const u8v binades_above =
        subtract8(bounded ? binades : min8(binades, r->last), r->first_normal);
    return signed_codes(min8(rounded + binades_above * r->codes_in_binade, r->max), classes, bits);
}

ALWAYS_INLINE u8v merge(u8v a, u8v b) { return (u8v)vpmaxq_u8(U8(a), U8(b)); }

ALWAYS_INLINE u8v byte_maxima(const u8v v[GROUP_STEPS]) {
    const u8v eights = merge(merge(merge(v[0], v[1]), merge(v[2], v[3])),
                             merge(merge(v[4], v[5]), merge(v[6], v[7])));
    const u8v sixteens = merge(eights, eights);
    return merge(sixteens, sixteens);
}

#endif
