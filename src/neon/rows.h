/* round_rows() of shortcut/quantize_tmpl.h, by a rounding shift of each byte's significand. */
#ifndef MXCVT_NEON_ROWS_H
#define MXCVT_NEON_ROWS_H

#include "bytes.h"

typedef struct RowRounder {
    unsigned nudge;
    u8v first_normal, last, codes_in_row, max;
} RowRounder;

ALWAYS_INLINE RowRounder make_row_rounder(const TypeInfo *type) {
    const unsigned m = type->mantissa_bits;
    return (RowRounder){0, splat8(m + 2), splat8(m + 2 + (128 >> m)), splat8(1U << m),
                        splat8(type->max_code)};
}

ALWAYS_INLINE u8v round_rows(Halves v, const RowRounder *r, bool mostly_normal) {
    (void)mostly_normal;
    const Planes planes = planes_of(v);
    const u8v significand = (u8v)vsriq_n_u8(vdupq_n_u8(0x80), U8(planes.low), 1);
    const int8x16_t shift = (int8x16_t)(min8(planes.high, r->first_normal) - 9);
    /* The shift sends ties up, so an even result is first nudged down. */
    const u8v even = ~(u8v)vshlq_u8(U8(significand), shift) & 1;
    const u8v rounded = (u8v)vrshlq_u8(U8(significand - even), shift);
    const u8v rows_above = subtract8(min8(planes.high, r->last), r->first_normal);
    return min8(rounded + rows_above * r->codes_in_row, r->max);
}

#endif
