/* The golden path of calibrated rounding, a row at a time. */
#include <float.h>
#include <math.h>

#include "core/kernels.h"
#include "number.h"

typedef struct Scale {
    uint32_t code;
    float value, inverse;
    float size; /* in proportion to the value, and safe to square */
} Scale;

static int usable_code(int code, const Feedback *f) {
    return MIN(MAX(code, f->least_code), f->most_code);
}

static int central_code(float maximum, const Feedback *f) {
    if (f->e8m0)
        return (int)((bits_of(maximum) + f->carry) >> 23) - max_exponent(f->element);
    return (int)nearest_code(maximum / f->element->max / f->tensor_scale, &mxcvt_types[MXCVT_E4M3],
                             true);
}

static Scale scale_of(int code, int central, const Feedback *f) {
    Scale scale = {(uint32_t)code, e8m0_value((uint32_t)code),
                   .size = e8m0_value((uint32_t)(code - central + E8M0_ONE))};
    if (!f->e8m0) {
        scale.size = mxcvt_value_of(scale.code, &mxcvt_types[MXCVT_E4M3]);
        scale.value = MIN(scale.size * f->tensor_scale, FLT_MAX);
    }
    scale.inverse = MIN(1 / scale.value, FLT_MAX);
    return scale;
}

static Scale choose_scale(const float *targets, const float *weights, const Feedback *f) {
    float maximum = 0, least = INFINITY;
    for (size_t j = 0; j < f->block; j++)
        maximum = MAX(fabsf(targets[j]), maximum);
    const int central = usable_code(central_code(maximum, f), f);
    Scale best = scale_of(central, central, f);
    for (int step = f->first_step; step <= f->last_step; step++) {
        const Scale scale = scale_of(usable_code(central + step, f), central, f);
        float sum = 0;
        for (size_t j = 0; j < f->block; j++) {
            const float scaled = fabsf(targets[j]) * scale.inverse;
            const uint32_t code = nearest_code(scaled, f->element, true);
            const float error = scaled - mxcvt_value_of(code, f->element);
            sum += error * error * weights[j];
        }
        if (sum * (scale.size * scale.size) < least) {
            least = sum * (scale.size * scale.size);
            best = scale;
        }
    }
    return best;
}

static void round_row(Band *band, size_t row, const BlockModel *model, const Feedback *f) {
    float targets[MAX_CALIBRATED_BLOCK], misses[MAX_CALIBRATED_BLOCK];
    for (size_t j = 0; j < f->block; j++) {
        targets[j] = band->values[j][row];
        for (size_t a = 0; a < f->rank; a++)
            targets[j] += model->gains[j * f->rank + a] * band->drift[a][row];
    }
    const Scale scale = choose_scale(targets, model->weights, f);
    band->scales[row] = scale.code;

    for (size_t j = 0; j < f->block; j++) {
        float aim = targets[j];
        for (size_t i = 0; f->rank > 0 && i < j; i++)
            aim += model->couplings[j * f->block + i] * misses[i];
        const uint32_t code = nearest_code(aim * scale.inverse, f->element, true);
        const float rounded = mxcvt_value_of(code, f->element) * scale.value;
        misses[j] = targets[j] - rounded;
        for (size_t a = 0; a < f->rank; a++)
            band->drift[a][row] +=
                model->factors[a * f->block + j] * (band->values[j][row] - rounded);

        const unsigned bit = f->first_bits[model->columns[j]];
        const uint64_t placed = (uint64_t)code << bit % 32;
        band->words[bit / 32][row] |= (uint32_t)placed;
        band->words[bit / 32 + 1][row] |= (uint32_t)(placed >> 32);
    }
}

void mxcvt_scalar_feedback(Band *band, const uint8_t *src, size_t row_bytes,
                           const BlockModel *model, const Feedback *f) {
    memset(band->words, 0, sizeof band->words);
    for (size_t row = 0; row < BAND_ROWS; row++) {
        for (size_t j = 0; j < f->block; j++)
            band->values[j][row] = read_wide(src + row * row_bytes, model->columns[j], f->wide);
        round_row(band, row, model, f);
    }
}
