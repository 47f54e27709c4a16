/* round_rows() of shortcut/quantize_tmpl.h, by two multiplications.
 *
 * Parameters: the primitives of shortcut/bytes.h.
 *
 * Under ties to even, an even code owns both of its ties, and an odd one neither. So the first
 * multiplication cuts each pair of codes into 33 cells, and the second, by 1 / 16.5, deals out 17
 * and 16 of them in turn. That is right for all but subnormal codes, which take round16().
 */
#include "vector/round_tmpl.h"

typedef struct RowRounder {
    unsigned nudge;
    u16v to_cells, subnormal_offset;
    u8v first_subnormal, subnormals, zero, max;
    Rounder16 general;
} RowRounder;

ALWAYS_INLINE RowRounder make_row_rounder(const TypeInfo *type) {
    const unsigned m = type->mantissa_bits, pair_of_codes = 512 >> m;
    return (RowRounder){
        .nudge = pair_of_codes / 4,
        .to_cells = splat16(33 * 65536 / pair_of_codes),
        .subnormal_offset = splat16(-((m + 1) << 7)),
        .first_subnormal = splat8(1U << m),
        .subnormals = splat8((m + 1) << m),
        .zero = splat8((m + 1) << m),
        .max = splat8(type->max_code),
        .general = make_rounder16(type, true),
    };
}

ALWAYS_INLINE u16v round_any_row(u16v v, const RowRounder *r) {
    return round16(subtract16(v, splat16(r->nudge)) >> 1, r->subnormal_offset, &r->general,
                   MXCVT_ROUND_NEAREST, false);
}

ALWAYS_INLINE u16v round_normal_row(u16v v, const RowRounder *r) {
    return multiply_high(multiply_high(v, r->to_cells), splat16(3972));
}

ALWAYS_INLINE u8v round_rows(Halves v, const RowRounder *r, bool mostly_normal) {
    if (mostly_normal) {
        const u8v codes = pack_bytes(round_normal_row(v.front, r), round_normal_row(v.back, r));
        if (__builtin_expect(!any_less8(codes - r->first_subnormal, r->subnormals), 1))
            return min8(subtract8(codes, r->zero), r->max);
    }
    return pack_bytes(round_any_row(v.front, r), round_any_row(v.back, r));
}
