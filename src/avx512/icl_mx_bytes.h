/* The parameters of shortcut/planes_tmpl.h. Two lookups do all rounding.
 *
 * Two mantissas are in one *class* if they round alike in every row. All normal rows round as the
 * first does, and there are at most 17 classes, so every case fits in a table of 128 codes. FP4
 * has 5, which leaves room for all of its rows and both signs.
 */
#ifndef MXCVT_AVX512_ICL_MX_BYTES_H
#define MXCVT_AVX512_ICL_MX_BYTES_H

#include "icl_primitives.h"
#include "scalar/number.h"
#include "simd/fast/mx_bytes_tmpl.h"

enum { FP4_LAST_ROW = 6, FP4_NEGATIVE = 64 };

typedef struct RowTables {
    uint8_t class_starts[128]; /* by mantissa */
    uint8_t codes[128];        /* by class start + row; but for FP4, less row << mantissa_bits */
} RowTables;

/* For 1, 2 and 3 mantissa bits. Written once, as the tier is bound. */
static RowTables row_tables[3];

static void make_row_tables(const TypeInfo *type) {
    const unsigned m = type->mantissa_bits, rows = m == 1 ? FP4_LAST_ROW + 1 : m + 3;
    RowTables *tables = &row_tables[m - 1];
    uint8_t *class = tables->codes;
    for (uint32_t mantissa = 0; mantissa < 128; mantissa++) {
        uint8_t codes[8];
        for (uint32_t row = 0; row < rows; row++) {
            const float x =
                float_of(min_normal_bits(type) + ((row - m - 2) << 23) + (mantissa << 16));
            codes[row] = (uint8_t)(nearest_code(x, type, true) - (m == 1 ? 0 : row << m));
        }
        if (mantissa > 0 && memcmp(class, codes, rows) != 0)
            class += rows;
        memcpy(class, codes, rows);
        tables->class_starts[mantissa] = (uint8_t)(class - tables->codes);
    }
    for (size_t i = 0; m == 1 && i < FP4_NEGATIVE; i++)
        tables->codes[FP4_NEGATIVE + i] = tables->codes[i] | 8;
}

struct Rounder {
    LongTable class_starts, codes;
    u16v mantissa_bits;
    u8v first_normal, last, max;
};

ALWAYS_INLINE Rounder make_rounder(const Plan *plan, unsigned bits) {
    const unsigned m = plan->codec.element->mantissa_bits;
    return (Rounder){
        .class_starts = load_long_table(row_tables[m - 1].class_starts),
        .codes = load_long_table(row_tables[m - 1].codes),
        .mantissa_bits = splat16(m),
        .first_normal = splat8(m + 2),
        .last = splat8(bits == 4 ? FP4_LAST_ROW : m + 2 + (128 >> m)),
        .max = splat8(plan->codec.element->max_code),
    };
}

ALWAYS_INLINE Bytes split_bytes_in_order(u16v first, u16v second) {
    const LongTable both = {(u8v)loaded_once(first), (u8v)loaded_once(second)};
    return (Bytes){lookup_long(both, byte_numbers() * 2),
                   lookup_long(both, byte_numbers() * 2 + 1)};
}

ALWAYS_INLINE u8v with_top_bits(u8v v, u8v from) {
    return (u8v)_mm512_ternarylogic_epi32(M(v), M(from), M(splat8(0x80)), 0xd8);
}

ALWAYS_INLINE u8v exponent_bytes(Bytes x) {
    const __m512i rotate_left = _mm512_set1_epi64((long long)0x8001020408102040);
    return (u8v)_mm512_gf2p8affine_epi64_epi8(M(with_top_bits(x.high, x.low)), rotate_left, 0);
}

ALWAYS_INLINE uint8_t class_bits(unsigned bits) { return bits == 4 ? FP4_NEGATIVE - 1 : 0x7f; }

ALWAYS_INLINE u8v classify(Bytes x, const Rounder *r, unsigned bits) {
    const u8v starts = lookup_long(r->class_starts, x.low);
    return bits == 4 ? signed_codes(starts, x.high, 7) : with_top_bits(starts, x.high);
}

/* For FP8 and FP6. */
ALWAYS_INLINE u8v round_magnitudes(u8v rows, u8v classes, const Rounder *r) {
    const u8v codes = lookup_long(r->codes, classes + min8(rows, r->first_normal));
    return min8(codes + (u8v)_mm512_sllv_epi16(M(rows), M(r->mantissa_bits)), r->max);
}

ALWAYS_INLINE u8v round_classes(u8v rows, u8v classes, const Rounder *r, unsigned bits,
                                bool bounded) {
    if (!bounded)
        rows = min8(rows, r->last);
    return bits == 4 ? lookup_long(r->codes, classes + rows)
                     : signed_codes(round_magnitudes(rows, classes, r), classes, bits);
}

#define MERGE(width, a, b)                                                                         \
    max8((u8v)_mm512_unpacklo_epi##width(M(a), M(b)), (u8v)_mm512_unpackhi_epi##width(M(a), M(b)))

ALWAYS_INLINE u8v byte_maxima(const u8v v[GROUP_STEPS]) {
    const u8v first = MERGE(16, MERGE(8, v[0], v[1]), MERGE(8, v[2], v[3]));
    const u8v second = MERGE(16, MERGE(8, v[4], v[5]), MERGE(8, v[6], v[7]));
    const u8v eights = MERGE(32, first, second), units = MERGE(64, eights, eights);
    const u8v block = byte_numbers() % 16, place = block % 2 * 32 + block / 2;
    return max8((u8v)_mm512_permutexvar_epi8(M(place), M(units)),
                (u8v)_mm512_permutexvar_epi8(M(place + 16), M(units)));
}

#endif
