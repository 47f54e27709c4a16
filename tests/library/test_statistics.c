/* Seeded checks that stochastic rounding is fair, and that the scale search pays. */
#include <math.h>

#include "hostile.h"
#include "oracle.h"

enum { COUNT = 1 << 20 };

static float values[COUNT], decoded[COUNT];
static uint8_t first_codes[COUNT], second_codes[COUNT];

static void round_constant(uint8_t *codes, float value, uint64_t seed, uint64_t first_index) {
    for (size_t i = 0; i < COUNT; i++)
        values[i] = value;
    const mxcvt_options options = {MXCVT_ROUND_STOCHASTIC, .seed = seed,
                                   .first_index = first_index};
    assert_ok(mxcvt_convert(codes, MXCVT_E4M3, values, MXCVT_F32, COUNT, &options));
}

/* Within five standard deviations. */
static void assert_frequency(size_t hits, size_t trials, double probability) {
    const double expected = (double)trials * probability;
    if (fabs((double)hits - expected) > 5 * sqrt(expected * (1 - probability)))
        fail_msg("%zu hits, where %.0f were expected", hits, expected);
}

TEST(rounding_is_unbiased) {
    static const struct {
        float value;
        uint8_t below;
        double up;
    } cases[] = {{1.03125F, 0x38, 0.25}, {-1.12F, 0xb8, 0.96},   {1 + 0x1p-15F, 0x38, 0x1p-12},
                 {0x1p-12F, 0, 0.125},   {0x1.ep-7F, 0x07, 0.5}, {1.5F, 0x3c, 0}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        size_t up = 0, down = 0;
        round_constant(first_codes, cases[c].value, c, 0);
        for (size_t i = 0; i < COUNT; i++) {
            down += first_codes[i] == cases[c].below;
            up += first_codes[i] == cases[c].below + 1;
        }
        assert_int_equal(up + down, COUNT);
        assert_frequency(up, COUNT, cases[c].up);
    }
}

/* Of two series of fair coins. */
static void assert_independent(const uint8_t *a, const uint8_t *b, size_t count) {
    size_t same = 0;
    for (size_t i = 0; i < count; i++)
        same += a[i] == b[i];
    assert_frequency(same, count, 0.5);
}

TEST(neighbours_are_uncorrelated) {
    round_constant(first_codes, 1.0625F, 0, 0);
    for (size_t lag = 1; lag < COUNT; lag += lag < 16 ? 1 : lag)
        assert_independent(first_codes, first_codes + lag, COUNT - lag);
    for (unsigned bit = 30; bit < 36; bit++) {
        round_constant(second_codes, 1.0625F, 0, 1ULL << bit);
        assert_independent(first_codes, second_codes, COUNT);
    }
}

TEST(seeds_are_uncorrelated) {
    for (uint64_t seed = 0; seed < 4; seed++) {
        round_constant(first_codes, 1.0625F, seed, 0);
        round_constant(second_codes, 1.0625F, seed + 1, 0);
        for (size_t shift = 0; shift < 3; shift++)
            assert_independent(first_codes + shift, second_codes, COUNT - shift);
    }
}

TEST(an_array_may_be_split_anywhere) {
    mxcvt_options options = {MXCVT_ROUND_STOCHASTIC, .seed = 7};
    const uint64_t start = (1ULL << 33) - 5001;
    round_constant(first_codes, 1.0625F, options.seed, start);
    for (size_t at = 0, piece; at < 100000; at += piece) {
        piece = 1 + random_below(3000);
        options.first_index = start + at;
        assert_ok(mxcvt_convert(second_codes + at, MXCVT_E4M3, values, MXCVT_F32, piece, &options));
    }
    assert_memory_equal(first_codes, second_codes, 100000);
}

/* Returns the total, in dB. */
static double block_errors(double *errors, mxcvt_format format, mxcvt_options options) {
    mxcvt_tensor t = quantized(format, values, 1024, COUNT / 1024, options);
    assert_ok(mxcvt_dequantize(decoded, MXCVT_F32, &t, NULL));
    free_tensor(&t);
    double total = 0;
    memset(errors, 0, COUNT / 16 * sizeof *errors);
    for (size_t i = 0; i < COUNT; i++) {
        const double error = (double)values[i] - decoded[i];
        errors[i / format.block_cols] += error * error;
        total += error * error;
    }
    return 10 * log10(total);
}

static void check_search(const char *name, double least_gain, float tensor_scale) {
    static double plain[COUNT / 16], searched[COUNT / 16];
    const mxcvt_format format = named_format(name);
    for (size_t i = 0; i < COUNT; i++)
        values[i] = random_normal();
    const double gain =
        block_errors(plain, format, (mxcvt_options){0}) -
        block_errors(searched, format, (mxcvt_options){.scale_rule = MXCVT_SCALE_SEARCH});
    print_message("%s gains %.3f dB\n", name, gain);
    assert_true(gain >= least_gain);

    block_errors(plain, format, (mxcvt_options){.tensor_scale = tensor_scale});
    block_errors(searched, format,
                 (mxcvt_options){.scale_rule = MXCVT_SCALE_SEARCH, .tensor_scale = tensor_scale});
    for (size_t b = 0; b < COUNT_OF(plain); b++)
        assert_true(searched[b] <= plain[b]);
}

TEST(search_gains_and_worsens_no_block) {
    check_search("nvfp4", 1.3, 0.003F);
    check_search("mxfp4", 0.19, 0);
}

TEST(subnormal_scales_save_small_weights_that_have_no_tensor_scale) {
    static double normal[COUNT / 16], subnormal[COUNT / 16];
    for (size_t i = 0; i < COUNT; i++)
        values[i] = random_normal() * 0.01F;
    mxcvt_options options = {.scale_rule = MXCVT_SCALE_SEARCH, .tensor_scale = 1};
    double gain = block_errors(normal, named_format("nvfp4"), options);
    options.scale_rule = MXCVT_SCALE_SEARCH_SUBNORMAL;
    gain -= block_errors(subnormal, named_format("nvfp4"), options);
    print_message("subnormal scales gain %.3f dB\n", gain);
    assert_true(gain >= 6.9);
    for (size_t b = 0; b < COUNT_OF(normal); b++)
        assert_true(subnormal[b] <= normal[b]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_is_unbiased),
        cmocka_unit_test(neighbours_are_uncorrelated),
        cmocka_unit_test(seeds_are_uncorrelated),
        cmocka_unit_test(an_array_may_be_split_anywhere),
        cmocka_unit_test(search_gains_and_worsens_no_block),
        cmocka_unit_test(subnormal_scales_save_small_weights_that_have_no_tensor_scale),
    };
    return cmocka_run_group_tests(tests, report_tiers, NULL);
}
