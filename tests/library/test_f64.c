/* f64 is rounded once. test_formats.c quantizes it to every format. */
#include <math.h>

#include "compare.h"
#include "hostile.h"
#include "oracle.h"

enum { COUNT = 2304 };
static double values[COUNT];

TEST(what_f32_would_make_a_tie) {
    const double exact = -431.99999999999994;
    const float rounded = (float)exact;
    FOR_EACH_TIER (isa) {
        const mxcvt_options options = {.isa = isa};
        uint8_t codes[2];
        assert_ok(mxcvt_convert(&codes[0], MXCVT_E4M3, &exact, MXCVT_F64, 1, &options));
        assert_ok(mxcvt_convert(&codes[1], MXCVT_E4M3, &rounded, MXCVT_F32, 1, &options));
        assert_bytes(codes, "FD FE");
    }
}

TEST(casts_round_the_value_itself) {
    static const double edges[] = {
        0,      -0.0,      INFINITY,       -NAN, 1e300, -0x1.ffffffp127, 0x1.fffffefp127,
        5e-324, -0x1p-150, 0x1.000001p-134};
    for (int i = 0; i < 9 * 30; i++) {
        const mxcvt_type to = (mxcvt_type)(MXCVT_F32 + i / 9 % 10);
        const size_t count =
            i / 90 ? COUNT - random_below(300) : COUNT_OF(edges) + random_below(70);
        fill_awkward(values, MXCVT_F64, count, to);
        memcpy(values, edges, sizeof edges);
        compare_convert(to, values, MXCVT_F64, count,
                        (mxcvt_options){i % 3, i / 3 % 3, .seed = random_bits(),
                                        .first_index = random_below(9)});
    }
}

TEST(so_do_powers_of_two_as_scales) {
    for (int i = 0; i < 8 * 3; i++) {
        const mxcvt_format format = {MXCVT_E4M3 + i % 8, MXCVT_E8M0, .packing = MXCVT_PACK_BYTES};
        const mxcvt_options options = {.rounding = i / 8};
        for (size_t j = 0; j < COUNT; j++)
            values[j] =
                nextafter(ldexp((double)random_below(512) - 256, i - 20), random_normal() * 1e30);
        mxcvt_tensor t = new_tensor(format, 1, COUNT);
        assert_ok(mxcvt_quantize(&t, values, MXCVT_F64, &options));
        for (size_t j = 0; j < COUNT; j++) {
            const double scaled = values[j] / oracle_entry(t.scales, j / 32, MXCVT_E8M0);
            assert_int_equal(get_code(t.data, j, 8),
                             oracle_code(format.element, scaled, options.rounding,
                                         oracle_noise(&options, j), 0));
        }
        free_tensor(&t);
    }
}

TEST(amax_and_calibration_see_it_rounded_to_odd) {
    enum { COLS = 72, ROWS = COUNT / COLS };
    static float odd[COUNT], mean_squares[COLS];
    for (size_t i = 0; i < COUNT; i++) {
        values[i] = random_normal() / 3.0;
        odd[i] = oracle_odd(values[i]);
        mean_squares[i % COLS] = 1 + (float)random_below(9);
    }
    mxcvt_tensor t = new_tensor(named_format("nvfp4"), ROWS, COLS), expected = copy_of(&t);
    mxcvt_calibration *calibration;
    assert_ok(mxcvt_calibration_create(&calibration, &t.format, COLS, mean_squares, NULL, 0));
    assert_ok(mxcvt_quantize_calibrated(&expected, odd, MXCVT_F32, calibration, NULL));
    FOR_EACH_TIER (isa) {
        const mxcvt_options options = {.isa = isa};
        float amax[2];
        assert_ok(mxcvt_amax(&amax[0], values, MXCVT_F64, COUNT - 1, &options));
        assert_ok(mxcvt_amax(&amax[1], odd, MXCVT_F32, COUNT - 1, &options));
        assert_int_equal(bits_of(amax[0]), bits_of(amax[1]));
        assert_ok(mxcvt_quantize_calibrated(&t, values, MXCVT_F64, calibration, &options));
        assert_memory_equal(t.data, expected.data, t.data_size);
        assert_memory_equal(t.scales, expected.scales, t.scales_size);
    }
    mxcvt_calibration_free(calibration);
    free_tensor(&t);
    free_tensor(&expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_f32_would_make_a_tie),
        cmocka_unit_test(casts_round_the_value_itself),
        cmocka_unit_test(so_do_powers_of_two_as_scales),
        cmocka_unit_test(amax_and_calibration_see_it_rounded_to_odd),
    };
    return cmocka_run_group_tests(tests, report_tiers, NULL);
}
