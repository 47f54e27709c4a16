#include "formats.h"

#include <math.h>

#include "oracle.h"

mxcvt_format formats[ACCEPTED_FORMATS];
size_t format_count, formats_accepted;

static bool suits_a_quick_run(mxcvt_format f) {
    if (f.packing == MXCVT_PACK_BYTES && oracle_bits(f.element) == 8) /* the same as low first */
        return false;
    const uint32_t rows = f.block_rows, cols = f.block_cols;
    const bool is_usual =
        f.scale == MXCVT_E8M0
            ? (rows == 1 && cols >= 8 && cols <= 128) || rows == 32 || (rows == 128 && cols == 128)
            : f.scale == MXCVT_E4M3 || f.scale == MXCVT_NONE || rows == 128 || cols == 128 ||
                  cols == MXCVT_WHOLE_AXIS;
    return is_usual || formats_accepted % 7 == 0;
}

static void add_variants(mxcvt_format f) {
    for (f.packing = 0; f.packing <= MXCVT_PACK_GGUF + 1; f.packing++) {
        for (f.scale_layout = 0; f.scale_layout <= MXCVT_SCALES_CDNA4 + 1; f.scale_layout++) {
            mxcvt_tensor tensor;
            if (mxcvt_tensor_init(&tensor, &f, 1, 64) != MXCVT_OK ||
                formats_accepted++ >= ACCEPTED_FORMATS)
                continue;
            if (!getenv("MXCVT_TEST_QUICK") || suits_a_quick_run(f))
                formats[format_count++] = f;
        }
    }
}

int find_formats(void **state) {
    static const uint32_t sides[] = {1, 2, 4, 8, 16, 24, 32, 64, 128, 256, 512, MXCVT_WHOLE_AXIS};
    for (mxcvt_type element = 0; mxcvt_type_name(element); element++) {
        for (mxcvt_type scale = 0; mxcvt_type_name(scale); scale++) {
            for (size_t i = 0; i < COUNT_OF(sides) * COUNT_OF(sides); i++)
                add_variants((mxcvt_format){element, scale, sides[i / COUNT_OF(sides)],
                                            .block_cols = sides[i % COUNT_OF(sides)]});
        }
    }
    return report_tiers(state);
}

mxcvt_type random_source(void) {
    return (mxcvt_type[]){MXCVT_F32, MXCVT_F16, MXCVT_BF16, MXCVT_F64}[random_below(4)];
}

float random_scale(void) {
    const int spread = random_below(8) ? 8 : 126;
    return ldexpf(1 + (float)random_below(1000) / 1000,
                  (int)random_below(2 * (size_t)spread) - spread);
}

void give_scales(mxcvt_tensor *t) {
    const mxcvt_type type = t->format.scale;
    const bool any = random_below(3) == 0;
    for (size_t i = 0; i < t->scale_rows * t->scale_cols; i++) {
        uint32_t code = (uint32_t)(any ? random_below(255) : 120 + random_below(12));
        if (type != MXCVT_E8M0)
            code = any ? 1 + (uint32_t)random_below(oracle_nearest(type, INFINITY))
                       : oracle_nearest(type, 0.01 + (double)random_below(1000) / 300);
        put_code(t->scales, i, oracle_bits(type), code);
    }
    if (type == MXCVT_E4M3)
        t->tensor_scale = random_scale();
}

bool rule_is_accepted(mxcvt_format format, const mxcvt_options *options) {
    mxcvt_tensor empty = new_tensor(format, 0, 64);
    give_scales(&empty);
    const mxcvt_status status = mxcvt_quantize(&empty, NULL, MXCVT_F32, options);
    free_tensor(&empty);
    assert_true(status == MXCVT_OK || status == MXCVT_ERROR_SCALE_RULE);
    return status == MXCVT_OK;
}

size_t fitting_cols(mxcvt_format format, size_t cols) {
    const size_t group = format.packing != MXCVT_PACK_GGUF ? 1
                         : format.scale == MXCVT_E4M3      ? 64
                                                           : 32;
    return (cols + group - 1) / group * group;
}

mxcvt_options random_options(mxcvt_format format) {
    mxcvt_options options;
    do {
        options =
            (mxcvt_options){.rounding = random_below(4) % 3, .scale_rule = random_below(RULES)};
    } while (!rule_is_accepted(format, &options));
    return options;
}
