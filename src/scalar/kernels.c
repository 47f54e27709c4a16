/* The golden path: plain C that every other tier must equal, bit for bit. */
#include <float.h>
#include <math.h>

#include "core/kernels.h"
#include "number.h"

/* ---- Scales ---- */

static void maxima(uint32_t *out, const uint8_t *src, size_t count, unsigned block_shift,
                   mxcvt_type wide) {
    for (size_t i = 0; i < count; i++) {
        const uint32_t magnitude = bits_of(read_wide(src, i, wide)) & F32_MAGNITUDE;
        out[i >> block_shift] = MAX(out[i >> block_shift], magnitude);
    }
}

static uint32_t e8m0_code(uint32_t maximum, const ScaleRule *rule) {
    if (maximum >= F32_INF)
        return 255;
    /* Lifting a small maximum makes it normal, so that its bits hold e and f. */
    const int lift = maximum < F32_ONE ? 64 : 0;
    const uint32_t lifted = bits_of(float_of(maximum) * e8m0_value(127 + lift));
    const int code = (int)((lifted + rule->carry) >> 23) - lift - max_exponent(rule->element);
    return (uint32_t)MIN(MAX(code, 0), 254);
}

static void e8m0_scales(uint8_t *scales, float *factors, const uint32_t *maxima, size_t blocks,
                        const ScaleRule *rule) {
    for (size_t b = 0; b < blocks; b++) {
        const uint32_t maximum = maxima[b];
        scales[b] = (uint8_t)e8m0_code(maximum, rule);
        factors[b] = maximum == 0 ? 1 : 1 / e8m0_value(scales[b]);
    }
}

/* Finite, so that a zero stays zero under any scale. */
static float reciprocal(float numerator, float value) {
    const float quotient = numerator / value;
    return isinf(quotient) ? FLT_MAX : quotient;
}

static void float_scales(uint8_t *scales, float *factors, const uint32_t *maxima, size_t blocks,
                         const ScaleRule *rule) {
    const size_t size = rule->scale->bits / 8;
    const float smallest = float_of(min_normal_bits(rule->scale));
    for (size_t b = 0; b < blocks; b++) {
        const uint32_t maximum = maxima[b];
        const float ideal = float_of(maximum) / rule->element->max / rule->tensor_scale;
        uint32_t code = rule->scale->nan_code;
        if (maximum < F32_INF && !isnan(rule->tensor_scale))
            code = nearest_code(MAX(ideal, smallest), rule->scale, true);
        memcpy(scales + b * size, &code, size);

        const float scale = mxcvt_value_of(code, rule->scale);
        const float divisor = maximum == 0 ? 1 : scale;
        factors[b] = rule->divide ? divisor : reciprocal(1 / rule->tensor_scale, scale);
    }
}

static void expand_e8m0(float *values, const uint8_t *codes, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = e8m0_value(codes[i]);
}

static void pick_codes(uint8_t *codes, const uint8_t *words, size_t count, unsigned shift) {
    for (size_t i = 0; i < count; i++)
        codes[i] = (uint8_t)(read_uint(words, i, 4) >> shift);
}

static void reciprocals(float *values, size_t count, float numerator) {
    for (size_t i = 0; i < count; i++)
        values[i] = reciprocal(numerator, values[i]);
}

/* ---- Search ---- */

/* In units of the scale, summed from the block's first element to its last. */
static float squared_error(const uint8_t *block, size_t size, float factor, mxcvt_type wide) {
    const TypeInfo *fp4 = &mxcvt_types[MXCVT_E2M1];
    float sum = 0;
    for (size_t i = 0; i < size; i++) {
        const float scaled = read_wide(block, i, wide) * factor;
        const float error = scaled - mxcvt_value_of(nearest_code(scaled, fp4, true), fp4);
        sum += error * error;
    }
    return sum;
}

static void search_e8m0(uint8_t *code, float *factor, const uint8_t *block, size_t size,
                        mxcvt_type wide) {
    const float error = squared_error(block, size, *factor, wide) * SEARCH_MARGIN;
    if (squared_error(block, size, *factor / 2, wide) * 4 < error) {
        *code += 1;
        *factor /= 2;
    }
}

static void search_e4m3(uint8_t *code, float *factor, const uint8_t *block, size_t size,
                        const ScaleRule *rule, mxcvt_type wide) {
    uint32_t first = MAX(*code - SEARCH_E4M3_BELOW, E4M3_MIN_NORMAL_CODE);
    uint32_t last = MIN(*code + (uint32_t)SEARCH_E4M3_ABOVE, rule->scale->max_code);
    if (rule->subnormal) {
        first = 1;
        last = *code < SEARCH_SUBNORMAL_UNDER ? E4M3_MIN_NORMAL_CODE - 1 : 0;
    }
    float scale = mxcvt_value_of(*code, rule->scale);
    float least = squared_error(block, size, *factor, wide) * (scale * scale) * SEARCH_MARGIN;

    for (uint32_t candidate = first; candidate <= last; candidate++) {
        scale = mxcvt_value_of(candidate, rule->scale);
        const float trial = reciprocal(1 / rule->tensor_scale, scale);
        const float error = squared_error(block, size, trial, wide) * (scale * scale);
        if (error < least) {
            least = error;
            *code = (uint8_t)candidate;
            *factor = trial;
        }
    }
}

static void search(uint8_t *scales, float *factors, const uint8_t *src, size_t count,
                   unsigned block_shift, const ScaleRule *rule, mxcvt_type wide) {
    const size_t size = (size_t)1 << block_shift;
    for (size_t b = 0; b < count / size; b++) {
        const uint8_t *block = src + b * size * wide_size(wide);
        if (rule->scale == &mxcvt_types[MXCVT_E8M0])
            search_e8m0(&scales[b], &factors[b], block, size, wide);
        else
            search_e4m3(&scales[b], &factors[b], block, size, rule, wide);
    }
}

/* ---- Elements ---- */

static size_t first_bit(size_t i, const Codec *codec) {
    return (i ^ codec->high_first) * codec->stored_bits;
}

static double apply_factor(float x, float factor, bool divide) {
    if (isnan(factor))
        return 0;
    const float scaled = divide ? x / factor : x * factor;
    /* What overflows here is still a finite value, which rounding toward zero must keep so. */
    return with_sign_of(isinf(scaled) && isfinite(x) ? FLT_MAX : scaled, x);
}

ALWAYS_INLINE void encode(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const uint16_t *noise, const Codec *codec, mxcvt_type wide,
                          mxcvt_rounding rounding) {
    memset(dst, 0, packed_size(count, codec->stored_bits));
    for (size_t i = 0; i < count; i++) {
        const double scaled =
            apply_factor(read_wide(src, i, wide), factors[i >> codec->block_shift], codec->divide);
        const uint32_t code = mxcvt_code_of(scaled, codec->element, rounding,
                                            noise_at(noise, i, rounding), codec->saturate);
        const size_t bit = first_bit(i, codec);
        dst[bit / 8] |= (uint8_t)(code << bit % 8);
        if (bit % 8 + codec->stored_bits > 8)
            dst[bit / 8 + 1] |= (uint8_t)(code >> (8 - bit % 8));
    }
}

static void encode_with_words(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                              const uint32_t *words, const Codec *codec, mxcvt_type wide) {
    const uint32_t range = 1U << (23 - codec->element->mantissa_bits);
    for (size_t i = 0; i < count; i++) {
        const size_t b = i >> codec->block_shift;
        dst[i] = (uint8_t)mxcvt_code_of(apply_factor(read_wide(src, i, wide), factors[b], false),
                                        codec->element, MXCVT_ROUND_STOCHASTIC,
                                        (double)(words[b] & (range - 1)) / range, codec->saturate);
    }
}

ALWAYS_INLINE void decode(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const Codec *codec, mxcvt_type wide) {
    for (size_t i = 0; i < count; i++) {
        const size_t bit = first_bit(i, codec);
        const size_t bytes = bit % 8 + codec->stored_bits > 8 ? 2 : 1;
        const uint32_t code = read_uint(src + bit / 8, 0, bytes) >> bit % 8;
        const float value =
            mxcvt_value_of(code & ((1U << codec->element->bits) - 1), codec->element);

        double product = value * factors[i >> codec->block_shift];
        if (isnan(product))
            product = with_sign_of(product, codec->scaled ? 1 : value);
        const uint32_t result = nearest_code(product, &mxcvt_types[wide], codec->saturate);
        memcpy(dst + i * wide_size(wide), &result, wide_size(wide));
    }
}

static void cast(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                 const uint16_t *noise, const Codec *codec, mxcvt_type wide,
                 mxcvt_rounding rounding) {
    (void)factors;
    const size_t size = codec->element->bits / 8;
    for (size_t i = 0; i < count; i++) {
        const float x = read_wide(src, i, wide);
        const uint32_t code = mxcvt_code_of(with_sign_of(x, x), codec->element, rounding,
                                            noise_at(noise, i, rounding), codec->saturate);
        memcpy(dst + i * size, &code, size);
    }
}

static void narrow_to_odd(uint8_t *dst, const uint8_t *src, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const double x = read_f64(src, i);
        const float nearest = (float)x;
        const uint32_t toward_zero = bits_of(nearest) - (fabsf(nearest) > fabs(x));
        const uint32_t bits = toward_zero | (nearest != x && !isnan(x));
        memcpy(dst + i * sizeof bits, &bits, sizeof bits);
    }
}

static void stream_lines(uint8_t *dst, const uint8_t *src, size_t size) { memcpy(dst, src, size); }

static void fill_noise(uint16_t *noise, size_t pairs, uint32_t first_pair, uint64_t key) {
    for (size_t i = 0; i < pairs; i++) {
        uint32_t word = SEED_NOISE(first_pair + (uint32_t)i, key);
        MIX_NOISE(word, key);
        memcpy(noise + 2 * i, &word, sizeof word);
    }
}

static FeedbackKernel *const round_with_feedback = mxcvt_scalar_feedback;

#define TIER scalar
#include "core/kernels_tmpl.h"

void mxcvt_bind_scalar(Kernels *kernels) {
    bind_general(kernels);
    bind_simple_loops(kernels);
}
