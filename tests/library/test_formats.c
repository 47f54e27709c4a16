/* Every combination that the library accepts, on every tier, against the oracle. */
#include <math.h>

#include "compare.h"
#include "formats.h"
#include "hostile.h"
#include "oracle.h"

TEST(accepts_just_the_documented_table) { assert_int_equal(formats_accepted, ACCEPTED_FORMATS); }

/* Quantizes awkward data, and dequantizes the result or a damaged copy of it. */
static void round_trip(mxcvt_format format, mxcvt_type wide, size_t rows, size_t cols,
                       mxcvt_options options) {
    cols = fitting_cols(format, cols);
    const bool given = options.scale_rule == MXCVT_SCALE_GIVEN;
    options.overflow = (mxcvt_overflow)random_below(given || format.scale == MXCVT_NONE ? 3 : 2);
    options.row_stride = random_below(3) ? 0 : cols + random_below(9);
    options.seed = random_bits();
    options.first_index =
        random_below(2) ? random_bits() : (random_below(2) << 33) - random_below(600);
    options.amax = random_below(4) ? 0 : random_scale();
    options.tensor_scale = format.scale != MXCVT_E4M3 || random_below(3) ? 0 : random_scale();

    const size_t count = rows * (cols + 8);
    void *src = calloc(count + 1, sizeof(double));
    fill_awkward(src, wide, count, format.element);
    mxcvt_tensor tensor = new_tensor(format, rows, cols);
    if (given)
        give_scales(&tensor);
    compare_quantize(&tensor, src, wide, options);

    if (random_below(4) == 0)
        fill_random(tensor.data, tensor.data_size);
    if (random_below(6) == 0) {
        fill_random(tensor.scales, tensor.scales_size);
        fill_random(&tensor.tensor_scale, sizeof tensor.tensor_scale);
    }
    options.overflow = (mxcvt_overflow)random_below(3);
    compare_dequantize(&tensor, (mxcvt_type)(MXCVT_F32 + random_below(3)), options);
    free_tensor(&tensor);
    free(src);
}

TEST(every_format_type_rounding_and_rule) {
    for (size_t f = 0; f < format_count; f++) {
        for (size_t i = 0; i < (size_t)3 * 3 * RULES; i++) {
            const mxcvt_options options = {.rounding = i / 3 % 3, .scale_rule = i / 9};
            if (!rule_is_accepted(formats[f], &options))
                continue;
            const size_t cols =
                random_below(2) ? 32 * (1 + random_below(6)) : 1 + random_below(200);
            round_trip(formats[f], (mxcvt_type)(MXCVT_F32 + i % 3), 1 + random_below(500 / cols),
                       cols, options);
        }
    }
}

static void random_round_trip(mxcvt_format format, size_t rows, size_t cols) {
    const mxcvt_options options = random_options(format);
    round_trip(format, random_source(), rows, cols, options);
}

TEST(every_format_across_tiles) {
    for (size_t f = 0; f < format_count; f++) {
        random_round_trip(formats[f], 127 + random_below(8), 1 + random_below(40));
        random_round_trip(formats[f], 2, 2040 + random_below(2200));
        const size_t tall = formats[f].block_rows == MXCVT_WHOLE_AXIS ? 128 : formats[f].block_rows;
        if (tall > 1 && formats[f].packing == MXCVT_PACK_LOW_FIRST)
            random_round_trip(formats[f], tall + 2 + random_below(2),
                              (tall < 256 ? 130 : 260) + random_below(140));
    }
}

TEST(every_format_at_a_size_that_pays_for_tables) {
    const size_t step = getenv("MXCVT_TEST_QUICK") ? 5 : 1;
    for (size_t f = 0; f < format_count; f += step) {
        const size_t cols =
            random_below(2) ? 64 * (8 + random_below(70)) : 512 + random_below(4200);
        random_round_trip(formats[f], 1 + 16384 / cols, cols);
    }
}

TEST(every_length_around_a_tile) {
    static const size_t edges[] = {256, 512, 1024, 2048, 4096};
    for (size_t f = 0; mxcvt_format_name(f); f++) {
        const mxcvt_format format = named_format(mxcvt_format_name(f));
        for (size_t cols = 0; cols <= 140; cols++)
            random_round_trip(format, 1 + cols % 3, cols);
        for (size_t i = 0; i < 5 * COUNT_OF(edges); i++)
            random_round_trip(format, 1 + i % 2, edges[i / 5] - 2 + i % 5);
    }
}

TEST(short_rows_with_a_scale_each) {
    for (size_t cols = 4; cols <= 264; cols += 4) {
        for (int i = 0; i < 3; i++)
            random_round_trip(named_format("fp8_channel"), 4200 / cols + random_below(9), cols);
    }
}

TEST(subnormal_scales) {
    static float values[5 * 1088];
    for (int shift = 3; shift < 12; shift++) {
        for (size_t i = 0; i < COUNT_OF(values); i++)
            values[i] = ldexpf(random_normal(), -shift);
        for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++) {
            static float src[COUNT_OF(values)];
            oracle_convert(src, wide, values, MXCVT_F32, COUNT_OF(values), &(mxcvt_options){0});
            mxcvt_tensor tensor = new_tensor(named_format("nvfp4"), 5, 1088);
            const mxcvt_options options = {.scale_rule = MXCVT_SCALE_SEARCH_SUBNORMAL,
                                           .tensor_scale = 1};
            compare_quantize(&tensor, src, wide, options);
            compare_dequantize(&tensor, wide, options);
            free_tensor(&tensor);
        }
    }
}

static void repack_noise(mxcvt_format to, mxcvt_format from, size_t rows, size_t cols) {
    mxcvt_tensor src = new_tensor(from, rows, fitting_cols(to, fitting_cols(from, cols)));
    fill_random(src.data, src.data_size);
    fill_random(src.scales, src.scales_size);
    src.tensor_scale = random_scale();
    compare_repack(to, &src, (mxcvt_options){.threads = 3});
    free_tensor(&src);
}

TEST(repacking_between_any_two_that_hold_the_same) {
    for (size_t i = 0; i < format_count * format_count; i++) {
        const mxcvt_format to = formats[i / format_count], from = formats[i % format_count];
        if (memcmp(&to, &from, offsetof(mxcvt_format, packing)) != 0)
            continue;
        repack_noise(to, from, random_below(4), random_below(80));
        if (to.packing == MXCVT_PACK_GGUF || from.packing == MXCVT_PACK_GGUF || i % 7 == 0) {
            repack_noise(to, from, 126 + random_below(5), 1 + random_below(150));
            repack_noise(to, from, 2, 4090 + random_below(20));
        }
    }
    mxcvt_format gguf = named_format("nvfp4"), tiled = gguf;
    gguf.packing = MXCVT_PACK_GGUF;
    tiled.scale_layout = MXCVT_SCALES_CUBLAS;
    repack_noise(gguf, tiled, 1001, 1088); /* enough for threads */
}

TEST(empty_matrices) {
    for (size_t f = 0; f < format_count; f++) {
        random_round_trip(formats[f], 0, 0);
        random_round_trip(formats[f], 0, 64);
        random_round_trip(formats[f], 5, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(accepts_just_the_documented_table),
        cmocka_unit_test(every_format_type_rounding_and_rule),
        cmocka_unit_test(every_format_across_tiles),
        cmocka_unit_test(every_format_at_a_size_that_pays_for_tables),
        cmocka_unit_test(every_length_around_a_tile),
        cmocka_unit_test(short_rows_with_a_scale_each),
        cmocka_unit_test(subnormal_scales),
        cmocka_unit_test(repacking_between_any_two_that_hold_the_same),
        cmocka_unit_test(empty_matrices),
    };
    return cmocka_run_group_tests(tests, find_formats, NULL);
}
