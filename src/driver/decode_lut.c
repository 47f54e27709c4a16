#include "decode_lut.h"

enum { LUTS_PAY_FROM = 16384 /* elements */, BATCH = 256 /* entries */ };

typedef uint8_t u8x16 __attribute__((vector_size(SHORT_LUT)));
typedef uint16_t u16x16 __attribute__((vector_size(2 * SHORT_LUT)));

static const u8x16 first_codes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

FastKernel *mxcvt_plan_luts(LutSetup *setup, const Walk *walk) {
    const WideKernels *slots = kernels_for(walk->call.kernels, walk->wide);
    const Codec *codec = &walk->setup.codec;
    const TypeInfo *element = codec->element;
    const Tiling *t = &walk->tiling;
    if (t->rows * t->cols < LUTS_PAY_FROM || (codec->divide && !has_large_blocks(t)) ||
        codec->block_shift < 4 || element->twos_complement || element->specials == NAN_FOR_MINUS_0)
        return NULL;
    /* Tables hold 16 bits, which for f32 are exact only in a cast that keeps Inf. */
    if (walk->wide == MXCVT_F32 && (codec->scaled || codec->saturate))
        return NULL;

    const bool is_long = element->bits > 4 && slots->decode_long_lut && codec->block_shift >= 5;
    FastKernel *kernel = is_long              ? slots->decode_long_lut
                         : element->bits == 4 ? slots->decode_fp4_lut
                         : element->bits == 8 ? slots->decode_fp8_lut
                                              : NULL;
    const size_t entries = is_long ? LONG_LUT : SHORT_LUT;
    const mxcvt_type wide = walk->wide == MXCVT_F32 ? MXCVT_BF16 : walk->wide;
    if (kernel)
        *setup = (LutSetup){walk,
                            entries,
                            kernels_for(walk->call.kernels, wide)->decode,
                            {element, 8, (unsigned)__builtin_ctzll(entries),
                             .saturate = codec->saturate, .scaled = codec->scaled}};
    return kernel;
}

/* Where higher binades would not follow from a table, it gets the exponent of NaN. */
static void to_mantissas_and_exponents(u8x16 *low, u8x16 *high, const TypeInfo *element) {
    const unsigned first_normal = 1U << element->mantissa_bits;
    *high = *high << 1 | *low >> 7;
    *low &= 0x7f;
    if ((*high)[first_normal] < 2)
        *high |= (u8x16)(first_codes >= (uint8_t)first_normal);
}

static void split_values(const LutSetup *p, uint8_t *lut, const u16x16 *values) {
    for (size_t i = 0; i < p->entries; i += SHORT_LUT, values++) {
        u8x16 low = __builtin_convertvector(*values, u8x16);
        u8x16 high = __builtin_convertvector(*values >> 8, u8x16);
        if (p->entries == SHORT_LUT && p->codec.element->bits == 8)
            to_mantissas_and_exponents(&low, &high, p->codec.element);
        memcpy(lut + i, &low, sizeof low);
        memcpy(lut + p->entries + i, &high, sizeof high);
    }
}

static void make_luts(Luts *luts, size_t first, const float *factors, size_t count) {
    const LutSetup *p = luts->setup;
    const size_t entries = p->entries, batch = BATCH >> p->codec.block_shift;
    const size_t first_code = entries == LONG_LUT ? 0x80 : 0;
    u8x16 codes[BATCH / SHORT_LUT];
    u16x16 values[BATCH / SHORT_LUT];
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        codes[i] = first_codes + (uint8_t)(first_code + (i * SHORT_LUT & (entries - 1)));

    for (size_t done = 0; done < count; done += batch) {
        const size_t size = MIN(count - done, batch);
        float padded[BATCH / SHORT_LUT + SLACK / 4] = {0};
        for (size_t i = 0; i < BATCH / SHORT_LUT; i++)
            padded[i] = factors[done + MIN(i, size - 1)];
        p->decode((uint8_t *)values, (const uint8_t *)codes, round_up(size * entries, MX_BLOCK),
                  padded, &p->codec);
        for (size_t i = 0; i < size; i++)
            split_values(p, luts->tables + (first + done + i) * 2 * entries,
                         values + i * entries / SHORT_LUT);
    }
}

static void pad_offsets(Luts *luts, size_t blocks) {
    memset(luts->offsets + blocks, 0, RUN_MULTIPLE / 16 * sizeof *luts->offsets);
}

bool mxcvt_luts_for_factors(Luts *luts, const float *factors, size_t blocks) {
    const size_t lut_bytes = 2 * luts->setup->entries;
    if (blocks * lut_bytes > LUT_ROOM)
        return false;
    for (size_t b = 0; b < blocks; b++) {
        if (bits_of(factors[b]) & F32_SIGN) /* FP8's tables leave signs to the codes */
            return false;
        luts->offsets[b] = (uint16_t)(b * lut_bytes);
    }
    make_luts(luts, 0, factors, blocks);
    pad_offsets(luts, blocks);
    return true;
}

static void make_for_codes(Luts *luts, unsigned first, unsigned end) {
    const Walk *walk = luts->setup->walk;
    for (; first < end; first += RUN_MULTIPLE) {
        u8x16 codes[RUN_MULTIPLE / SHORT_LUT];
        float factors[RUN_MULTIPLE];
        for (size_t i = 0; i < COUNT_OF(codes); i++)
            codes[i] = first_codes + (uint8_t)(first + i * SHORT_LUT);
        mxcvt_scale_values(factors, walk->call.kernels, (const uint8_t *)codes, RUN_MULTIPLE,
                           walk->scale, walk->setup.rule.tensor_scale);
        make_luts(luts, first ? first - luts->base : 0, factors, MIN(end - first, RUN_MULTIPLE));
    }
}

/* Makes sure of the tables of codes [first, end). Returns false if there is no room for them. */
static bool cover_codes(Luts *luts, unsigned first, unsigned end) {
    const unsigned room = LUT_ROOM / 2 >> luts->setup->codec.block_shift;
    if (end - first >= room)
        return false;
    if (luts->end == 0)
        make_for_codes(luts, 0, 1);
    if (luts->end == 0 || first <= luts->base || end > luts->base + room) {
        const unsigned spare = (room - 1 - (end - first)) / 2;
        luts->base = MIN(first - 1 - MIN(first - 1, spare), 256 - room);
        luts->first = luts->end = first;
    }
    make_for_codes(luts, first, luts->first);
    make_for_codes(luts, luts->end, end);
    luts->first = MIN(luts->first, first);
    luts->end = MAX(luts->end, end);
    return true;
}

bool mxcvt_luts_for_codes(Luts *luts, const uint8_t *codes, size_t blocks) {
    uint8_t below_least = 255, most = 0;
    for (size_t b = 0; b < blocks; b++) {
        below_least = MIN(below_least, (uint8_t)(codes[b] - 1));
        most = MAX(most, codes[b]);
    }
    const unsigned first = most ? below_least + 1U : MAX(luts->first, 1);
    const unsigned end = most ? most + 1U : first;
    if ((first < luts->first || end > luts->end) && !cover_codes(luts, first, end))
        return false;

    const uint8_t base = (uint8_t)luts->base;
    const uint16_t lut_bytes = (uint16_t)(2 * luts->setup->entries);
    uint16_t *restrict offsets = luts->offsets;
    for (size_t b = 0; b < blocks; b++)
        offsets[b] = (uint16_t)((uint8_t)(MAX(codes[b], base) - base) * lut_bytes);
    pad_offsets(luts, blocks);
    return true;
}
