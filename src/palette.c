#include "palette.h"

#include "layout.h"

enum { ENTRIES = 16, BAND = 16, PALETTES_PAY_FROM = 16384 /* elements */ };

typedef uint8_t Bytes __attribute__((vector_size(ENTRIES)));
typedef uint16_t Words __attribute__((vector_size(2 * ENTRIES)));

static const Bytes first_codes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

bool mxcvt_can_paint(const Kernels *kernels, mxcvt_type wide, const Codec *codec, size_t elements) {
    const TypeInfo *element = codec->element;
    const bool extends = wide == MXCVT_BF16 && codec->stored_bits == element->bits &&
                         !element->twos_complement && element->specials != NAN_FOR_MINUS_0;
    return elements >= PALETTES_PAY_FROM && kernels_for(kernels, wide)->paint &&
           codec->block_shift >= 4 && (element->bits == 4 || extends);
}

/* FP4's palettes hold its values' two bytes. The others' hold mantissas and exponents, and where
 * higher binades would not follow from them, the exponent of NaN. */
static void split_palette(Palette *palette, const TypeInfo *element) {
    Words values;
    memcpy(&values, palette, sizeof values);
    Bytes low = __builtin_convertvector(values, Bytes),
          high = __builtin_convertvector(values >> 8, Bytes);
    if (element->bits > 4) {
        const unsigned first_normal = 1U << element->mantissa_bits;
        const bool negative = high[0] >= 0x80;
        high = high << 1 | low >> 7;
        low &= 0x7f;
        if (negative || high[first_normal] < 2)
            high |= (Bytes)(first_codes >= (uint8_t)(negative ? 0 : first_normal));
    }
    memcpy(palette->low, &low, ENTRIES);
    memcpy(palette->high, &high, ENTRIES);
}

void mxcvt_make_palettes(Palette *palettes, const Kernels *kernels, mxcvt_type wide,
                         const float *factors, size_t count, const Codec *codec) {
    const Codec in_bytes = {codec->element, 8, 4, .saturate = codec->saturate, .scaled = true};
    Bytes codes[BAND];
    for (size_t i = 0; i < BAND; i++)
        codes[i] = first_codes;
    for (size_t i = 0; i < count; i += BAND)
        kernels_for(kernels, wide)
            ->decode((uint8_t *)(palettes + i), (const uint8_t *)codes,
                     round_up(MIN(count - i, BAND), PALETTE_BATCH) * ENTRIES, factors + i,
                     &in_bytes);
    for (size_t i = 0; i < count; i++)
        split_palette(palettes + i, codec->element);
}

/* A bit for each band from the least code's to the greatest's. Code 0, that of a block of zeros,
 * does not stretch the range. */
static unsigned find_bands(const uint8_t *codes, size_t count) {
    uint8_t least = 255, most = 0;
    for (size_t i = 0; i < count; i++) {
        least = MIN(least, (uint8_t)(codes[i] - 1));
        most = MAX(most, codes[i]);
    }
    return ((2U << most / BAND) - 1) >> least / BAND << least / BAND |
           (memchr(codes, 0, count) != NULL);
}

void mxcvt_need_palettes(ScalePalettes *palettes, const Kernels *kernels, mxcvt_type wide,
                         const uint8_t *codes, size_t count, mxcvt_type scale, float tensor_scale,
                         const Codec *codec) {
    unsigned missing = find_bands(codes, count) & ~palettes->made;
    for (palettes->made |= missing; missing; missing &= missing - 1) {
        const size_t first = (size_t)__builtin_ctz(missing) * BAND;
        const Bytes band = first_codes + (uint8_t)first;
        const Bytes padded[RUN_STEP / BAND] = {band, band, band, band};
        float factors[RUN_STEP];
        mxcvt_scale_values(factors, kernels, (const uint8_t *)padded, RUN_STEP, scale,
                           tensor_scale);
        mxcvt_make_palettes(palettes->by_code + first, kernels, wide, factors, BAND, codec);
    }
}
