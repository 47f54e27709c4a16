/* round_rows() of shortcut/quantize_tmpl.h, by two lookups.
 *
 * Two mantissas are in one *class* if they round alike in every row. All normal rows round as the
 * first does, and there are at most 17 classes, so every case fits in a table of 128 codes.
 */
#ifndef MXCVT_AVX512ICL_ROWS_H
#define MXCVT_AVX512ICL_ROWS_H

#include "bytes.h"
#include "scalar/number.h"

typedef struct RowTables {
    uint8_t class_starts[128]; /* by mantissa */
    uint8_t codes[128];        /* by class start + row */
} RowTables;

/* For 2 and 3 mantissa bits. Written once, as the tier is bound. */
static RowTables row_tables[2];

static void make_row_tables(const TypeInfo *type) {
    RowTables *tables = &row_tables[type->mantissa_bits - 2];
    const unsigned rows = type->mantissa_bits + 3;
    uint8_t *class = tables->codes;
    for (uint32_t mantissa = 0; mantissa < 128; mantissa++) {
        uint8_t codes[8];
        for (uint32_t row = 0; row < rows; row++) {
            const uint32_t bits =
                min_normal_bits(type) - ((rows - 1 - row) << 23) + (mantissa << 16);
            codes[row] = (uint8_t)mxcvt_code_of(float_of(bits), type, MXCVT_ROUND_NEAREST, 0, true);
        }
        if (mantissa > 0 && memcmp(class, codes, rows) != 0)
            class += rows;
        memcpy(class, codes, rows);
        tables->class_starts[mantissa] = (uint8_t)(class - tables->codes);
    }
}

typedef struct RowRounder {
    unsigned nudge, mantissa_bits;
    LongTable class_starts, codes;
    u8v first_normal, last, max;
} RowRounder;

ALWAYS_INLINE LongTable load_long_table(const uint8_t table[128]) {
    return (LongTable){(u8v)load(table), (u8v)load(table + 64)};
}

ALWAYS_INLINE RowRounder make_row_rounder(const TypeInfo *type) {
    const unsigned m = type->mantissa_bits;
    return (RowRounder){
        .mantissa_bits = m,
        .class_starts = load_long_table(row_tables[m - 2].class_starts),
        .codes = load_long_table(row_tables[m - 2].codes),
        .first_normal = splat8(m + 2),
        .last = splat8(m + 2 + (128 >> m)),
        .max = splat8(type->max_code),
    };
}

ALWAYS_INLINE u8v round_rows(Halves v, const RowRounder *r, bool mostly_normal) {
    (void)mostly_normal;
    const Planes planes = planes_of(v);
    const u8v class = lookup_long(r->class_starts, (u8v)((u16v)planes.low >> 1));
    const u8v codes = lookup_long(r->codes, class + min8(planes.high, r->first_normal));
    const u8v rows_above = subtract8(min8(planes.high, r->last), r->first_normal);
    return min8(codes + shift_up8(rows_above, r->mantissa_bits), r->max);
}

#endif
