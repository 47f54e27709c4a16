#include "decode_lut.h"

#include "layout.h"

enum { PALETTES_PAY_FROM = 16384 /* elements */, BATCH = 256 /* entries */ };

typedef uint8_t u8x16 __attribute__((vector_size(SHORT_LUT)));
typedef uint16_t u16x16 __attribute__((vector_size(2 * SHORT_LUT)));

static const u8x16 first_codes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

void mxcvt_plan_painting(DecodeLuts *p, const Kernels *kernels, mxcvt_type wide, const Codec *codec,
                         size_t elements) {
    const WideKernels *slots = kernels_for(kernels, wide);
    const TypeInfo *element = codec->element;
    p->paint = NULL;
    p->ready = false;
    if (elements < PALETTES_PAY_FROM || codec->block_shift < 4 || element->twos_complement ||
        element->specials == NAN_FOR_MINUS_0)
        return;
    /* Palettes hold 16 bits, which for f32 are exact only in a cast that keeps Inf. */
    if (wide == MXCVT_F32 && (codec->scaled || codec->saturate))
        return;
    p->entries = SHORT_LUT;
    if (element->bits > 4 && slots->decode_long_lut && codec->block_shift >= 5) {
        p->entries = LONG_LUT;
        p->paint = slots->decode_long_lut;
    } else if (element->bits != 6) {
        p->paint = element->bits == 4 ? slots->decode_fp4_lut : slots->decode_fp8_lut;
    }
    p->kernels = kernels;
    p->wide = wide == MXCVT_F32 ? MXCVT_BF16 : wide;
    p->codec = (Codec){element, 8, (unsigned)__builtin_ctzll(p->entries),
                       .saturate = codec->saturate, .scaled = codec->scaled};
    p->first = p->end = p->base = 0;
}

/* Where higher binades would not follow from a lut, it gets the exponent of NaN. */
static void to_mantissas_and_exponents(u8x16 *low, u8x16 *high, const TypeInfo *element) {
    const unsigned first_normal = 1U << element->mantissa_bits;
    *high = *high << 1 | *low >> 7;
    *low &= 0x7f;
    if ((*high)[first_normal] < 2)
        *high |= (u8x16)(first_codes >= (uint8_t)first_normal);
}

static void split_values(const DecodeLuts *p, uint8_t *lut, const u16x16 *values) {
    for (size_t i = 0; i < p->entries; i += SHORT_LUT, values++) {
        u8x16 low = __builtin_convertvector(*values, u8x16);
        u8x16 high = __builtin_convertvector(*values >> 8, u8x16);
        if (p->entries == SHORT_LUT && p->codec.element->bits == 8)
            to_mantissas_and_exponents(&low, &high, p->codec.element);
        memcpy(lut + i, &low, sizeof low);
        memcpy(lut + p->entries + i, &high, sizeof high);
    }
}

static void make_palettes(DecodeLuts *p, size_t first, const float *factors, size_t count) {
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
        kernels_for(p->kernels, p->wide)
            ->decode((uint8_t *)values, (const uint8_t *)codes,
                     round_up(size * entries, RUN_MULTIPLE), padded, &p->codec);
        for (size_t i = 0; i < size; i++)
            split_values(p, p->luts + (first + done + i) * 2 * entries,
                         values + i * entries / SHORT_LUT);
    }
}

static void pad_offsets(DecodeLuts *p, size_t blocks) {
    memset(p->offsets + blocks, 0, RUN_MULTIPLE / 16 * sizeof *p->offsets);
}

void mxcvt_paint_by_factors(DecodeLuts *p, const float *factors, size_t blocks) {
    p->ready = p->paint && blocks * 2 * p->entries <= LUT_ROOM;
    for (size_t b = 0; p->ready && b < blocks; b++) {
        p->offsets[b] = (uint16_t)(b * 2 * p->entries);
        p->ready = !(bits_of(factors[b]) & F32_SIGN);
    }
    if (!p->ready)
        return;
    make_palettes(p, 0, factors, blocks);
    pad_offsets(p, blocks);
}

static void make_for_codes(DecodeLuts *p, unsigned first, unsigned end, mxcvt_type scale,
                           float tensor_scale) {
    for (; first < end; first += RUN_MULTIPLE) {
        u8x16 codes[RUN_MULTIPLE / SHORT_LUT];
        float factors[RUN_MULTIPLE];
        for (size_t i = 0; i < COUNT_OF(codes); i++)
            codes[i] = first_codes + (uint8_t)(first + i * SHORT_LUT);
        mxcvt_scale_values(factors, p->kernels, (const uint8_t *)codes, RUN_MULTIPLE, scale,
                           tensor_scale);
        make_palettes(p, first ? first - p->base : 0, factors, MIN(end - first, RUN_MULTIPLE));
    }
}

/* Makes sure of the luts of codes [first, end). Returns false if there is no room for them. */
static bool cover_codes(DecodeLuts *p, unsigned first, unsigned end, mxcvt_type scale,
                        float tensor_scale) {
    const unsigned room = LUT_ROOM / 2 >> p->codec.block_shift;
    if (end - first >= room)
        return false;
    if (p->end == 0)
        make_for_codes(p, 0, 1, scale, tensor_scale);
    if (p->end == 0 || first <= p->base || end > p->base + room) {
        const unsigned spare = (room - 1 - (end - first)) / 2;
        p->base = MIN(first - 1 - MIN(first - 1, spare), 256 - room);
        p->first = p->end = first;
    }
    make_for_codes(p, first, p->first, scale, tensor_scale);
    make_for_codes(p, p->end, end, scale, tensor_scale);
    p->first = MIN(p->first, first);
    p->end = MAX(p->end, end);
    return true;
}

void mxcvt_paint_by_codes(DecodeLuts *p, const uint8_t *codes, size_t blocks, mxcvt_type scale,
                          float tensor_scale) {
    if (!p->paint)
        return;
    uint8_t below_least = 255, most = 0;
    for (size_t b = 0; b < blocks; b++) {
        below_least = MIN(below_least, (uint8_t)(codes[b] - 1));
        most = MAX(most, codes[b]);
    }
    const unsigned first = most ? below_least + 1U : MAX(p->first, 1);
    const unsigned end = most ? most + 1U : first;
    p->ready =
        (first >= p->first && end <= p->end) || cover_codes(p, first, end, scale, tensor_scale);

    const uint8_t base = (uint8_t)p->base;
    const uint16_t palette_bytes = (uint16_t)(2 * p->entries);
    uint16_t *restrict offsets = p->offsets;
    for (size_t b = 0; b < blocks; b++)
        offsets[b] = (uint16_t)((uint8_t)(MAX(codes[b], base) - base) * palette_bytes);
    pad_offsets(p, blocks);
}
