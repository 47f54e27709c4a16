/* Calibrated rounding. tests/python/test_calibrate.py holds it against a dense solver. */
#include <math.h>

#include "driver/driver.h"
#include "hostile.h"

enum { MAX_ROWS = 70, MAX_COLS = 320 };

static const char *const formats[] = {"nvfp4", "mxfp4", "mxfp6", "mxfp6_e3m2"};
static float mean_squares[MAX_COLS], factors[MAX_COLS * MXCVT_MAX_RANK];
static float weights[MAX_ROWS * MAX_COLS], decoded[MAX_ROWS * MAX_COLS];

/* Channels of very different sizes, which share most of their energy. */
static void draw_statistics(size_t cols, size_t rank, float unit) {
    for (size_t col = 0; col < cols; col++) {
        const float size = random_below(40) ? unit * expf(random_normal()) : 0;
        mean_squares[col] = size * size / 8;
        for (size_t a = 0; a < rank; a++) {
            const float factor = size * random_normal() / sqrtf((float)rank);
            factors[col * rank + a] = factor;
            mean_squares[col] += factor * factor;
        }
    }
}

static void draw_weights(float deviation) {
    for (size_t i = 0; i < COUNT_OF(weights); i++)
        weights[i] = random_normal() * deviation;
}

static mxcvt_calibration *calibrate(mxcvt_format format, size_t cols, size_t rank) {
    mxcvt_calibration *calibration;
    assert_ok(mxcvt_calibration_create(&calibration, &format, cols, mean_squares, factors, rank));
    return calibration;
}

static mxcvt_tensor rounded(mxcvt_format format, size_t rows, size_t cols, size_t rank,
                            mxcvt_options options) {
    mxcvt_calibration *calibration = calibrate(format, cols, rank);
    mxcvt_tensor t = new_tensor(format, rows, cols);
    assert_ok(mxcvt_quantize_calibrated(&t, weights, MXCVT_F32, calibration, &options));
    mxcvt_calibration_free(calibration);
    return t;
}

static void assert_same(const mxcvt_tensor *a, const mxcvt_tensor *b) {
    assert_int_equal(bits_of(a->tensor_scale), bits_of(b->tensor_scale));
    assert_memory_equal(a->data, b->data, a->data_size);
    assert_memory_equal(a->scales, b->scales, a->scales_size);
}

TEST(each_tier_has_a_kernel_of_its_own) {
    FeedbackKernel *below = NULL;
    FOR_EACH_TIER (isa) {
        const Kernels *kernels = mxcvt_machine()->usable[isa];
        /* The Ice Lake tier adds only fast paths to AVX-512's general kernels. */
        const bool inherits = isa == MXCVT_ISA_AVX512ICL;
        assert_true(kernels->isa == isa && (kernels->feedback == below) == inherits);
        below = kernels->feedback;
    }
}

/* Tries until the library has such a tensor. */
static mxcvt_format draw_format(size_t *cols) {
    for (;;) {
        mxcvt_format format = named_format(formats[random_below(COUNT_OF(formats))]);
        format.block_cols = random_below(4) ? format.block_cols : 16;
        format.packing = (mxcvt_packing)random_below(4);
        format.scale_layout = (mxcvt_scale_layout)(random_below(2) * random_below(3));
        *cols = random_below(2) ? 64 * random_below(4) : random_below(200);
        if (mxcvt_tensor_init(&(mxcvt_tensor){0}, &format, 1, *cols) == MXCVT_OK)
            return format;
    }
}

/* Awkward values, but for those that are refused. */
static void fill_roundable(void *wide_values, mxcvt_type wide, size_t count, mxcvt_type element) {
    fill_awkward(weights, MXCVT_F32, count, element);
    for (size_t i = 0; i < count; i++)
        weights[i] = fabsf(weights[i]) < (wide == MXCVT_F16 ? 6e4F : 4e9F) ? weights[i] : 0;
    assert_ok(mxcvt_convert(wide_values, wide, weights, MXCVT_F32, count, NULL));
}

/* Each writes, in any packing, what the scalar tier writes in the plain one. */
TEST(all_tiers_and_packings_agree) {
    for (int round = 0; round < (getenv("MXCVT_TEST_QUICK") ? 60 : 400); round++) {
        size_t cols;
        const mxcvt_format format = draw_format(&cols);
        const size_t rows = random_below(MAX_ROWS),
                     stride = cols + random_below(2) * random_below(9),
                     count = rows && cols ? (rows - 1) * stride + cols : 0,
                     rank = (size_t[]){0, 1, 4, 7, 32, 0, 13, 2, 8, MXCVT_MAX_RANK}[round % 10];
        const mxcvt_type wide = (mxcvt_type)(MXCVT_F32 + random_below(3));
        const bool is_nvfp4 = format.scale == MXCVT_E4M3;
        mxcvt_options options = {
            .scale_rule =
                is_nvfp4 && random_below(2) ? MXCVT_SCALE_SEARCH_SUBNORMAL : MXCVT_SCALE_SEARCH,
            .isa = MXCVT_ISA_SCALAR,
            .tensor_scale = is_nvfp4 ? (float[]){0, 0, 0, 1, 1e-44F, 3e38F}[random_below(6)] : 0,
            .row_stride = stride};
        fill_roundable(decoded, wide, count, format.element);
        draw_statistics(cols, rank, (float[]){1, 1e-20F, 1e15F, 0}[random_below(4)]);

        mxcvt_format plain = format;
        plain.packing = MXCVT_PACK_LOW_FIRST;
        plain.scale_layout = MXCVT_SCALES_ROW_MAJOR;
        mxcvt_tensor golden = new_tensor(plain, rows, cols),
                     expected = new_tensor(format, rows, cols),
                     blank = new_tensor(format, rows, cols);
        mxcvt_calibration *calibration = calibrate(plain, cols, rank);
        assert_ok(mxcvt_quantize_calibrated(&golden, decoded, wide, calibration, &options));
        assert_ok(mxcvt_repack(&expected, &golden, NULL));
        mxcvt_calibration_free(calibration);

        const void *guarded_squares = guarded_copy(0, mean_squares, cols * sizeof(float)),
                   *guarded_factors = guarded_copy(1, factors, cols * rank * sizeof(float));
        enter_hostile_fp_mode();
        mxcvt_status status = mxcvt_calibration_create(&calibration, &format, cols, guarded_squares,
                                                       guarded_factors, rank);
        leave_hostile_fp_mode();
        assert_ok(status);
        FOR_EACH_TIER (isa) {
            mxcvt_tensor t = blank;
            t.data = guarded_copy(0, blank.data, t.data_size);
            t.scales = guarded_copy(1, blank.scales, t.scales_size);
            const void *src = guarded_copy(2, decoded, count * (wide == MXCVT_F32 ? 4 : 2));
            options.isa = isa;
            enter_hostile_fp_mode();
            status = mxcvt_quantize_calibrated(&t, src, wide, calibration, &options);
            leave_hostile_fp_mode();
            assert_ok(status);
            assert_canaries();
            assert_same(&t, &expected);
        }
        mxcvt_calibration_free(calibration);
        free_tensor(&golden);
        free_tensor(&expected);
        free_tensor(&blank);
    }
}

/* The mean square of the layer's output error, for inputs with these statistics. Frees `t`. */
static double loss(mxcvt_tensor t, size_t rank) {
    double sum = 0;
    assert_ok(mxcvt_dequantize(decoded, MXCVT_F32, &t, NULL));
    for (size_t row = 0; row < t.rows; row++) {
        double drift[MXCVT_MAX_RANK] = {0};
        for (size_t col = 0; col < t.cols; col++) {
            const double error = decoded[row * t.cols + col] - weights[row * t.cols + col];
            double own = mean_squares[col];
            for (size_t a = 0; a < rank; a++) {
                drift[a] += error * factors[col * rank + a];
                own -= factors[col * rank + a] * factors[col * rank + a];
            }
            sum += own * error * error;
        }
        for (size_t a = 0; a < rank; a++)
            sum += drift[a] * drift[a];
    }
    free_tensor(&t);
    return sum;
}

TEST(importance_and_then_feedback_lower_the_layers_error) {
    enum { RANK = 6 };
    restart_random();
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        const mxcvt_format format = named_format(formats[f]);
        const mxcvt_options none = {0},
                            best = {.scale_rule = f < 2 ? MXCVT_SCALE_SEARCH : MXCVT_SCALE_EVEN};
        draw_weights(0.02F);
        draw_statistics(MAX_COLS, RANK, 1);
        /* Importance knows nothing of what the inputs share, so it is judged on unrelated ones. */
        const double blind = loss(quantized(format, weights, MAX_ROWS, MAX_COLS, best), 0);
        const double share = (double[]){0.6, 0.95, 1.001, 1.001}[f];
        assert_true(loss(rounded(format, MAX_ROWS, MAX_COLS, 0, none), 0) < share * blind);
        assert_true(loss(rounded(format, MAX_ROWS, MAX_COLS, RANK, none), RANK) <
                    0.25 * loss(rounded(format, MAX_ROWS, MAX_COLS, 0, none), RANK));
    }
}

TEST(values_on_the_grid_are_kept) {
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        const mxcvt_format format = named_format(formats[f]);
        draw_weights(0.02F);
        draw_statistics(MAX_COLS, 8, 1);
        const mxcvt_options options = {.tensor_scale = f == 0 ? 0x1p-10F : 0};
        mxcvt_tensor first = quantized(format, weights, MAX_ROWS, MAX_COLS, options);
        assert_ok(mxcvt_dequantize(weights, MXCVT_F32, &first, NULL));
        assert_true(loss(rounded(format, MAX_ROWS, MAX_COLS, 8, options), 8) == 0);
        free_tensor(&first);
    }
}

TEST(small_weights_reach_the_subnormal_scales) {
    const mxcvt_format format = named_format("nvfp4");
    mxcvt_options options = {.tensor_scale = 1};
    draw_weights(0.005F);
    draw_statistics(MAX_COLS, 4, 1);
    const double normal = loss(rounded(format, MAX_ROWS, MAX_COLS, 4, options), 4);
    options.scale_rule = MXCVT_SCALE_SEARCH_SUBNORMAL;
    assert_true(loss(rounded(format, MAX_ROWS, MAX_COLS, 4, options), 4) < normal / 4);
}

TEST(bands_may_be_streamed) {
    const mxcvt_format format = named_format("nvfp4");
    const mxcvt_options options = {.amax = 0.1F};
    draw_weights(0.02F);
    draw_statistics(MAX_COLS, 5, 1);
    mxcvt_tensor whole = rounded(format, MAX_ROWS, MAX_COLS, 5, options);
    memmove(weights, weights + (size_t)37 * MAX_COLS, (size_t)9 * MAX_COLS * sizeof *weights);
    mxcvt_tensor band = rounded(format, 9, MAX_COLS, 5, options), part = whole;
    part.data = (char *)part.data + 37 * part.row_bytes;
    part.scales = (char *)part.scales + 37 * part.scale_cols;
    assert_same(&band, &part);
    free_tensor(&whole);
    free_tensor(&band);
}

static void assert_not_created(mxcvt_format format, size_t cols, const float *squares, size_t rank,
                               mxcvt_status expected) {
    mxcvt_calibration *calibration = NULL;
    assert_int_equal(mxcvt_calibration_create(&calibration, &format, cols, squares, factors, rank),
                     expected);
    assert_null(calibration);
    mxcvt_calibration_free(calibration);
}

TEST(unusable_statistics_are_refused) {
    mxcvt_format format = named_format("mxfp4");
    for (size_t i = 0; i < 6; i++) {
        draw_statistics(64, 2, 1);
        *(i < 3 ? &mean_squares[63] : &factors[127]) =
            (float[]){NAN, INFINITY, -1, NAN, -INFINITY, 1e4F}[i];
        assert_not_created(format, 64, mean_squares, 2, MXCVT_ERROR_STATISTICS);
    }
    draw_statistics(64, 2, 1);
    assert_not_created(format, 64, mean_squares, MXCVT_MAX_RANK + 1, MXCVT_ERROR_STATISTICS);
    assert_not_created(format, 64, NULL, 2, MXCVT_ERROR_NULL_POINTER);
    assert_not_created(format, SIZE_MAX / 16, mean_squares, 2, MXCVT_ERROR_TOO_LARGE);
    assert_not_created(named_format("mxfp8"), 64, mean_squares, 2, MXCVT_ERROR_CALIBRATION);
    format.block_cols = 64;
    assert_not_created(format, 64, mean_squares, 2, MXCVT_ERROR_CALIBRATION);
}

static void assert_not_rounded(const char *format, size_t cols,
                               const mxcvt_calibration *calibration, mxcvt_options options,
                               mxcvt_status expected) {
    mxcvt_tensor t = new_tensor(named_format(format), 40, cols),
                 blank = new_tensor(t.format, 40, cols);
    assert_int_equal(mxcvt_quantize_calibrated(&t, weights, MXCVT_F32, calibration, &options),
                     expected);
    assert_same(&t, &blank);
    free_tensor(&t);
    free_tensor(&blank);
}

TEST(a_refused_call_writes_nothing) {
    const mxcvt_options none = {0};
    draw_weights(1);
    draw_statistics(64, 2, 1);
    mxcvt_calibration *c = calibrate(named_format("mxfp4"), 64, 2);
    assert_not_rounded("mxfp4", 64, NULL, none, MXCVT_ERROR_NULL_POINTER);
    assert_not_rounded("mxfp4", 96, c, none, MXCVT_ERROR_CALIBRATION);
    assert_not_rounded("nvfp4", 64, c, none, MXCVT_ERROR_CALIBRATION);
    assert_not_rounded("mxfp8", 64, c, none, MXCVT_ERROR_CALIBRATION);
    assert_not_rounded("mxfp4", 64, c, (mxcvt_options){.rounding = MXCVT_ROUND_ZERO},
                       MXCVT_ERROR_SCALE_RULE);
    assert_not_rounded("mxfp4", 64, c, (mxcvt_options){.scale_rule = MXCVT_SCALE_EVEN},
                       MXCVT_ERROR_SCALE_RULE);
    assert_not_rounded("mxfp4", 64, c, (mxcvt_options){.scale_rule = MXCVT_SCALE_SEARCH_SUBNORMAL},
                       MXCVT_ERROR_SCALE_RULE);
    assert_not_rounded("mxfp4", 64, c, (mxcvt_options){.tensor_scale = 2},
                       MXCVT_ERROR_TENSOR_SCALE);
    for (size_t i = 0; i < 3; i++) {
        weights[40 * 64 - 1] = (float[]){NAN, -INFINITY, 0x1p32F}[i];
        assert_not_rounded("mxfp4", 64, c, none, MXCVT_ERROR_VALUE_RANGE);
    }
    mxcvt_calibration_free(c);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_tier_has_a_kernel_of_its_own),
        cmocka_unit_test(all_tiers_and_packings_agree),
        cmocka_unit_test(importance_and_then_feedback_lower_the_layers_error),
        cmocka_unit_test(values_on_the_grid_are_kept),
        cmocka_unit_test(small_weights_reach_the_subnormal_scales),
        cmocka_unit_test(bands_may_be_streamed),
        cmocka_unit_test(unusable_statistics_are_refused),
        cmocka_unit_test(a_refused_call_writes_nothing),
    };
    return cmocka_run_group_tests(tests, report_tiers, NULL);
}
