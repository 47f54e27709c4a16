/* The parameters of mx_bytes_tmpl.h for Ice Lake, where two lookups of 128 bytes do all rounding.
 *
 * Two mantissas are in one class if they round alike in every binade. All normal binades round as
 * the first does, so a class needs codes for m + 3 binades. There are at most 17 classes, so a
 * table of 128 holds them all. FP4 has 5, which leaves room for all of its binades and both signs.
 *
 *     code = codes[class_starts[mantissa] + min(binade, m + 2)] + (binade << m)
 *
 * The scalar tier's rounding fills the tables, so the results are the same by construction.
 */
#ifndef MXCVT_AVX512_ICL_MX_BYTES_H
#define MXCVT_AVX512_ICL_MX_BYTES_H

#include "icl_primitives.h"
#include "scalar/number.h"
#include "simd/fast/mx_bytes_tmpl.h"

enum { FP4_LAST_BINADE = 6, FP4_NEGATIVE = 64 };

typedef struct RoundingTables {
    uint8_t class_starts[128]; /* by mantissa */
    uint8_t codes[128]; /* by class start + binade; but for FP4, less binade << mantissa_bits */
} RoundingTables;

/* For 1, 2 and 3 mantissa bits. Written once, as the tier is bound. */
static RoundingTables rounding_tables[3];

static void make_rounding_tables(const TypeInfo *type) {
    const unsigned m = type->mantissa_bits, binades = m == 1 ? FP4_LAST_BINADE + 1 : m + 3;
    RoundingTables *tables = &rounding_tables[m - 1];
    uint8_t *class = tables->codes;
    for (uint32_t mantissa = 0; mantissa < 128; mantissa++) {
        uint8_t codes[8];
        for (uint32_t binade = 0; binade < binades; binade++) {
            const float x =
                float_of(min_normal_bits(type) + ((binade - m - 2) << 23) + (mantissa << 16));
            codes[binade] = (uint8_t)(nearest_code(x, type, true) - (m == 1 ? 0 : binade << m));
        }
        if (mantissa > 0 && memcmp(class, codes, binades) != 0)
            class += binades;
        memcpy(class, codes, binades);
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

ALWAYS_INLINE Rounder make_rounder(const TypeInfo *element, unsigned bits) {
    const unsigned m = element->mantissa_bits;
    return (Rounder){
        .class_starts = load_long_table(rounding_tables[m - 1].class_starts),
        .codes = load_long_table(rounding_tables[m - 1].codes),
        .mantissa_bits = splat16(m),
        .first_normal = splat8(m + 2),
        .last = splat8(bits == 4 ? FP4_LAST_BINADE : last_binade(m)),
        .max = splat8(element->max_code),
    };
}

ALWAYS_INLINE Bytes split_bytes_in_order(u16v first, u16v second) {
    const LongTable both = {(u8v)loaded_once(first), (u8v)loaded_once(second)};
    return (Bytes){lookup_long(both, byte_numbers() * 2),
                   lookup_long(both, byte_numbers() * 2 + 1)};
}

/* 0xd8 is the truth table of "third ? second : first". */
ALWAYS_INLINE u8v with_top_bits(u8v v, u8v from) {
    return (u8v)_mm512_ternarylogic_epi32(M(v), M(from), M(splat8(0x80)), 0xd8);
}

/* The exponent's last bit takes the sign's place, and a bit matrix rotates it to the bottom. */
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
ALWAYS_INLINE u8v round_magnitudes(u8v binades, u8v classes, const Rounder *r) {
    const u8v codes = lookup_long(r->codes, classes + min8(binades, r->first_normal));
    return min8(codes + (u8v)_mm512_sllv_epi16(M(binades), M(r->mantissa_bits)), r->max);
}

ALWAYS_INLINE u8v round_classes(u8v binades, u8v classes, const Rounder *r, unsigned bits,
                                bool bounded) {
    if (!bounded)
        binades = min8(binades, r->last);
    return bits == 4 ? lookup_long(r->codes, classes + binades)
                     : signed_codes(round_magnitudes(binades, classes, r), classes, bits);
}

#define MERGE(width, a, b)                                                                         \
    max8((u8v)_mm512_unpacklo_epi##width(M(a), M(b)), (u8v)_mm512_unpackhi_epi##width(M(a), M(b)))

ALWAYS_INLINE u8v byte_maxima(const u8v v[GROUP_STEPS]) {
    const u8v first = MERGE(16, MERGE(8, v[0], v[1]), MERGE(8, v[2], v[3]));
    const u8v second = MERGE(16, MERGE(8, v[4], v[5]), MERGE(8, v[6], v[7]));
    const u8v eights = MERGE(32, first, second), lanes = MERGE(64, eights, eights);
    const u8v block = byte_numbers() % 16, place = block % 2 * 32 + block / 2;
    return max8((u8v)_mm512_permutexvar_epi8(M(place), M(lanes)),
                (u8v)_mm512_permutexvar_epi8(M(place + 16), M(lanes)));
}

#endif
