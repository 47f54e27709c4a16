/* The fast paths give the scalar tier's bytes, and are taken where they should be. */
#include <math.h>

#include "hostile.h"
#include "oracle.h"
#include "spy.h"

enum { COUNT = 1 << 16, RUN = 4096, DECODED = 4 * RUN };

#define FOR_EACH(item, array)                                                                      \
    for (__typeof__(*(array)) *(item) = (array); (item) < (array) + COUNT_OF(array); (item)++)

static uint32_t values[COUNT];
static size_t rounds; /* of the tests that try random scales */

static const mxcvt_type float_elements[] = {MXCVT_E4M3, MXCVT_E5M2,     MXCVT_E2M3,    MXCVT_E3M2,
                                            MXCVT_E2M1, MXCVT_E4M3FNUZ, MXCVT_E5M2FNUZ};

static void put_value(size_t i, mxcvt_type wide, double value) {
    const unsigned bits = oracle_bits(wide);
    put_code(values, i, bits,
             oracle_nearest(wide, fabs(value)) | (uint32_t)(signbit(value) != 0) << (bits - 1));
}

/* With blocks of zeros, and some of the smallest subnormal among the rest. */
static void fill_weights(mxcvt_type wide, size_t count) {
    for (size_t i = 0; i < count; i++) {
        put_value(i, wide, i / 128 % 5 == 3 ? 0 : random_normal() * 0.02);
        if (i % 37 == 0 && i / 128 % 5 != 3)
            put_code(values, i, oracle_bits(wide), 1);
    }
}

/* Every finite 16-bit value. As f32, they are bf16's, and one step either side. */
static void fill_every_value(mxcvt_type wide) {
    const uint32_t exponent = wide == MXCVT_F16 ? 0x7c00 : 0x7f80;
    for (uint32_t i = 0; i < COUNT; i++) {
        const uint32_t code = (i & exponent) == exponent ? 0 : i;
        const uint32_t step = code & 0x7fff ? (uint32_t)random_below(3) - 1 : 0;
        put_code(values, i, oracle_bits(wide), wide == MXCVT_F32 ? (code << 16) + step : code);
    }
}

static void quantize(mxcvt_format format, mxcvt_type wide, size_t rows, size_t cols,
                     mxcvt_options options, Demand demand) {
    mxcvt_tensor t = new_tensor(format, rows, cols);
    spy_on_quantize(&t, values, wide, options, demand);
    free_tensor(&t);
}

TEST(every_value_under_given_powers_of_two) {
    for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++) {
        fill_every_value(wide);
        FOR_EACH (element, float_elements) {
            mxcvt_tensor t =
                new_tensor((mxcvt_format){*element, MXCVT_E8M0, 1, .block_cols = 16}, 1, COUNT);
            for (size_t i = 0; i < rounds; i++) {
                memset(t.scales,
                       (int)(i == 0   ? 127
                             : i == 1 ? 254
                                      : 20 + random_below(234)),
                       t.scales_size);
                spy_on_quantize(&t, values, wide, (mxcvt_options){.scale_rule = MXCVT_SCALE_GIVEN},
                                ALL);
            }
            free_tensor(&t);
        }
    }
}

/* The rest of each block is at random below its maximum, which takes every mantissa in turn. */
static void fill_under_maxima(mxcvt_type wide, size_t count, size_t block, int lowest,
                              int binades) {
    const double steps = wide == MXCVT_BF16 ? 128 : 1024;
    for (size_t b = 0; b < count / block; b++) {
        const double mantissa = (double)(b % 128) / 128 + (double)random_below(2) / steps;
        const double maximum = ldexp(1 + mantissa, lowest + (int)random_below((size_t)binades));
        for (size_t i = 0; i < block; i++)
            put_value(b * block + i, wide,
                      ldexp(maximum * ((double)random_below(129) / 64 - 1),
                            -(int)(random_below(2) * random_below(34))));
        put_value(b * block + random_below(block), wide, maximum);
    }
}

TEST(every_rule_for_powers_of_two) {
    for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++) {
        /* FP4 reads f16 in one way if all maxima are above 2^-9, and otherwise in another. */
        for (int lowest = -20; lowest <= -8; lowest += 12) {
            fill_under_maxima(wide, RUN, 32, wide == MXCVT_F16 ? lowest : 4 * lowest,
                              wide == MXCVT_F16 ? 22 : 158);
            FOR_EACH (element, float_elements) {
                for (mxcvt_scale_rule rule = MXCVT_SCALE_FLOOR; rule <= MXCVT_SCALE_EVEN; rule++) {
                    quantize((mxcvt_format){*element, MXCVT_E8M0, 32, .block_cols = 1}, wide, 8,
                             RUN / 8, (mxcvt_options){.scale_rule = rule}, ALL);
                    quantize((mxcvt_format){*element, .scale = MXCVT_E8M0}, wide, 1, RUN,
                             (mxcvt_options){.scale_rule = rule}, ALL);
                }
            }
        }
    }
}

static float random_scale(int spread) {
    const uint32_t mantissa = (uint32_t)random_bits() & (random_below(4) ? 0x7fffff : 0x700000);
    return ldexpf(float_of(0x3f800000 | mantissa), (int)random_below(2 * (size_t)spread) - spread);
}

TEST(every_value_under_nvfp4_scales) {
    mxcvt_tensor t = new_tensor(named_format("nvfp4"), 1, COUNT);
    for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++) {
        fill_every_value(wide);
        for (size_t i = 0; i < 8 * rounds; i++) {
            memset(t.scales, (int)(8 + i % 8 + 8 * random_below(i % 8 == 7 ? 14 : 15)),
                   t.scales_size);
            t.tensor_scale =
                i < 8 ? 1 : random_scale(wide == MXCVT_F16 ? 6 + (int)(i % 2) * 34 : 80);
            /* An f32's product may overflow, which is declined. */
            spy_on_quantize(&t, values, wide, (mxcvt_options){.scale_rule = MXCVT_SCALE_GIVEN},
                            wide == MXCVT_F32 ? SOME : ALL);
        }
    }
    free_tensor(&t);
}

TEST(every_maximum_for_nvfp4) {
    for (size_t i = 0; i < 48 * rounds; i++) {
        const mxcvt_type wide = MXCVT_F32 + i % 3;
        /* f16 is read in one way if all maxima are above 2^-8, and otherwise in another. */
        fill_under_maxima(wide, RUN, 16, i % 2 ? -16 : -8, i % 2 ? 24 : 16);
        quantize(named_format("nvfp4"), wide, 1, RUN,
                 (mxcvt_options){.tensor_scale = i < 6 ? 0 : random_scale(12)}, ALL);
    }
}

TEST(nvfp4_of_nothing_but_zeros) {
    for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++) {
        for (size_t i = 0; i < RUN; i++)
            put_value(i, wide, i % 3 ? 0.0 : -0.0);
        quantize(named_format("nvfp4"), wide, 1, RUN, (mxcvt_options){0}, ALL);
    }
}

TEST(every_code_cast_to_f32) {
    for (size_t i = 0; i < (size_t)4 * 3; i++) {
        mxcvt_tensor t = new_tensor((mxcvt_format){.element = float_elements[i % 4]}, 1, DECODED);
        fill_random(t.data, t.data_size);
        const mxcvt_options options = {.overflow = i / 4};
        spy_on_dequantize(&t, MXCVT_F32, options,
                          options.overflow == MXCVT_OVERFLOW_SATURATE ? ANY_SHARE : ALL);
        free_tensor(&t);
    }
}

TEST(every_value_over_a_divisor) {
    for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++) {
        fill_every_value(wide);
        for (size_t i = 0; i < 16 * rounds; i++) {
            mxcvt_format format = named_format("fp8_tensor");
            format.element = i % 8 == 7 ? MXCVT_E4M3FNUZ : float_elements[i % 4 == 1];
            mxcvt_tensor t = new_tensor(format, 1, COUNT);
            *(float *)t.scales = i < 2 ? 1 : random_scale(wide == MXCVT_F16 ? 18 : 80);
            /* A quotient that is really worked out may overflow, which is declined. */
            const bool has_table = wide == MXCVT_BF16 && format.element != MXCVT_E4M3FNUZ;
            spy_on_quantize(&t, values, wide, (mxcvt_options){.scale_rule = MXCVT_SCALE_GIVEN},
                            has_table || wide == MXCVT_F16 ? ALL : SOME);
            free_tensor(&t);
        }
    }
}

TEST(every_rule_for_int8) {
    for (size_t i = 0; i < (size_t)3 * 4; i++) {
        const mxcvt_type wide = MXCVT_F32 + i % 3;
        fill_under_maxima(wide, RUN, 32, wide == MXCVT_F16 ? -20 : -80,
                          wide == MXCVT_F16 ? 34 : 158);
        quantize(named_format("mxint8"), wide, 1, RUN,
                 (mxcvt_options){.scale_rule = MXCVT_SCALE_FLOOR + i / 3}, ALL);
    }
}

/* The values reach far below their blocks' maxima, where only rare noise rounds them up. */
TEST(stochastic_rounding_of_bf16) {
    static const mxcvt_type elements[] = {MXCVT_E2M1, MXCVT_E4M3,     MXCVT_E2M1,
                                          MXCVT_E5M2, MXCVT_E4M3FNUZ, MXCVT_E5M2FNUZ};
    for (size_t i = 0; i < 6 * rounds; i++) {
        if (i / 6 % 2)
            fill_weights(MXCVT_BF16, COUNT);
        else
            fill_under_maxima(MXCVT_BF16, COUNT, 32, -56, 134);
        const mxcvt_options options = {MXCVT_ROUND_STOCHASTIC, .scale_rule = random_below(5),
                                       .seed = random_bits(), .first_index = random_bits()};
        quantize((mxcvt_format){elements[i % 6], .scale = MXCVT_E8M0}, MXCVT_BF16, 1, COUNT,
                 options, ALL);
    }
}

TEST(the_approximate_search_decides_most_blocks_as_the_definition_does) {
    const mxcvt_options search = {.scale_rule = MXCVT_SCALE_SEARCH};
    for (size_t i = 0; i < 3 * rounds; i++) {
        const mxcvt_type wide = MXCVT_F32 + i % 3;
        fill_weights(wide, DECODED);
        share_left_unsure();
        quantize(named_format("nvfp4"), wide, 1, DECODED, search, ALL);
        assert_true(share_left_unsure() < 0.06);
        fill_awkward(values, wide, RUN, MXCVT_E2M1);
        quantize(named_format("nvfp4"), wide, 1, RUN, search, ANY_SHARE);
    }
}

static bool is_valid(mxcvt_format format, size_t cols) {
    mxcvt_tensor t;
    return mxcvt_tensor_init(&t, &format, 1, cols) == MXCVT_OK;
}

static void round_trip(mxcvt_format format, mxcvt_type wide, size_t rows, size_t cols,
                       size_t stride, Demand demand) {
    if (!is_valid(format, cols))
        return;
    const mxcvt_options options = {.row_stride = stride};
    mxcvt_tensor t = new_tensor(format, rows, cols);
    spy_on_quantize(&t, values, wide, options, demand);
    spy_on_dequantize(&t, wide, options, format.block_cols == 8 ? ANY_SHARE : demand);
    free_tensor(&t);
}

TEST(every_packing_layout_and_block_on_sparse_weights) {
    static const uint32_t blocks[][2] = {{1, 8},   {1, 16},    {1, 64}, {1, 128},
                                         {32, 32}, {128, 128}, {32, 1}};
    for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++) {
        fill_weights(wide, COUNT);
        for (size_t f = 0; mxcvt_format_name(f); f++) {
            const mxcvt_format plain = named_format(mxcvt_format_name(f));
            mxcvt_format format = plain;
            if (format.element == MXCVT_INT8)
                continue;
            round_trip(plain, wide, 26, 640, 0, SOME);
            round_trip(plain, wide, 26, 640, 648, ALL);
            round_trip(plain, wide, 4, 4100, 0, SOME);
            /* Where a matrix is one tall block wide, a run is a stack of its rows. */
            round_trip((mxcvt_format){plain.element, plain.scale, 16, .block_cols = 16}, wide, 200,
                       16, 0, ANY_SHARE);
            for (format.packing = 1; format.packing <= MXCVT_PACK_GGUF; format.packing++)
                round_trip(format, wide, 16, 1024, 0, ALL);
            for (format = plain, format.scale_layout = 1; format.scale_layout <= MXCVT_SCALES_CDNA4;
                 format.scale_layout++)
                round_trip(format, wide, 16, 1024, 0, ALL);
            for (size_t b = plain.scale == MXCVT_E8M0 ? 0 : 1; b < COUNT_OF(blocks); b++)
                round_trip((mxcvt_format){plain.element, plain.scale, blocks[b][0],
                                          .block_cols = blocks[b][1]},
                           wide, 40, 512, 520, ALL);
        }
    }
}

TEST(small_inputs) {
    for (size_t i = 0; i < 200 * rounds; i++) {
        const mxcvt_type wide = MXCVT_F32 + i % 3;
        const mxcvt_format format = {float_elements[i % 7], MXCVT_E8M0, .packing = random_below(3)};
        const size_t rows = 1 + random_below(2), cols = 32 * (1 + random_below(4));
        const bool ordinary = i % 2;
        if (!is_valid(format, cols))
            continue;
        if (ordinary)
            fill_under_maxima(wide, rows * cols, 32, -20, 34);
        else
            fill_awkward(values, wide, rows * cols, format.element);
        mxcvt_tensor t = new_tensor(format, rows, cols);
        spy_on_quantize(&t, values, wide, (mxcvt_options){.scale_rule = random_below(5)},
                        ordinary ? ALL : ANY_SHARE);
        free_tensor(&t);
    }
}

/* As a KV cache has them. Under 128 elements, the general kernels do the work. */
TEST(one_short_row) {
    for (size_t i = 0; i < 120 * rounds; i++) {
        const mxcvt_type wide = MXCVT_F32 + i % 3;
        const size_t cols = 64 * (1 + random_below(4));
        mxcvt_format format = named_format(i % 2 ? "nvfp4" : "fp8_channel");
        format.scale_layout = i % 2 ? random_below(3) : 0;
        const bool ordinary = i % 4 < 2;
        if (ordinary)
            fill_weights(wide, cols);
        else
            fill_awkward(values, wide, cols, format.element);
        round_trip(format, wide, 1, cols, 0, ordinary && cols >= 128 ? ALL : ANY_SHARE);
    }
}

TEST(packed_8_and_casts) {
    for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++) {
        fill_weights(wide, RUN + 700);
        FOR_EACH (element, float_elements) {
            const mxcvt_format formats[] = {{*element, MXCVT_E8M0, 1, .block_cols = 8},
                                            {.element = *element}};
            FOR_EACH (format, formats) {
                mxcvt_tensor t = new_tensor(*format, 1, RUN + 640);
                spy_on_flat_encoding(&t, values, wide, ALL);
                free_tensor(&t);
            }
            mxcvt_tensor few = new_tensor(formats[1], 1, 96);
            spy_on_flat_encoding(&few, values, wide, ALL);
            free_tensor(&few);
        }
    }
}

/* Each is put among weights, alone and as a whole block. */
TEST(what_a_fast_path_cannot_do_is_declined) {
    static const double odd[] = {NAN,        -INFINITY, 3.3e38,   65504,     0x1p-110,
                                 0x1.8p-124, 0x1p-127,  0x1p-133, 0x1.8p-15, 0x1p-24};
    for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++) {
        for (size_t i = 0; i < 2 * COUNT_OF(odd); i++) {
            fill_weights(wide, 2048);
            const size_t place = random_below(2048), bits = oracle_bits(wide);
            if (i % 2)
                memset((uint8_t *)values + place / 128 * 128 * bits / 8, 0, 128 * bits / 8);
            put_code(values, place, (unsigned)bits, oracle_code(wide, odd[i / 2], 0, 0, 0));
            for (size_t f = 0; mxcvt_format_name(f); f++) {
                mxcvt_format format = named_format(mxcvt_format_name(f));
                const bool mx = format.scale == MXCVT_E8M0;
                quantize(format, wide, 1, 2048,
                         (mxcvt_options){.scale_rule = mx ? random_below(5) : 0,
                                         .amax = (float)random_below(2)},
                         ANY_SHARE);
                if (mx)
                    quantize(format, wide, 1, 2048,
                             (mxcvt_options){MXCVT_ROUND_STOCHASTIC, .seed = i}, ANY_SHARE);
                format.block_cols = 8;
                if (mx)
                    quantize(format, wide, 1, 2048, (mxcvt_options){0}, ANY_SHARE);
                if (mx)
                    round_trip((mxcvt_format){format.element, MXCVT_E8M0, 32, .block_cols = 1},
                               wide, 1 + random_below(2), 1024, 0, ANY_SHARE);
            }
        }
    }
}

/* Their tiles are longer than a run, or have more blocks than the general kernels take. */
TEST(long_and_ragged_rows_with_runs_that_are_declined) {
    static const size_t widths[] = {3 * RUN, 2 * RUN + 4, RUN + 100, RUN + 130, 700};
    for (size_t i = 0; i < 15 * rounds; i++) {
        const mxcvt_type wide = MXCVT_F32 + i % 3, element = float_elements[random_below(7)];
        const size_t rows = 1 + random_below(5), cols = widths[i % COUNT_OF(widths)];
        fill_weights(wide, rows * cols);
        fill_awkward((uint8_t *)values + random_below(rows * cols - 64) * oracle_bits(wide) / 8,
                     wide, 64, element);
        const mxcvt_options options = {.scale_rule = random_below(5)};
        const mxcvt_format columns = {element, MXCVT_E8M0, 8, .block_cols = 1};
        quantize((mxcvt_format){element, .scale = MXCVT_E8M0}, wide, rows, cols, options,
                 ANY_SHARE);
        quantize(named_format("nvfp4"), wide, rows, cols, (mxcvt_options){.amax = 1}, ANY_SHARE);
        quantize(columns, wide, rows, cols, options, ANY_SHARE);
        round_trip(columns, wide, rows, cols, 0, ANY_SHARE);
    }
}

static void fill_every_code(mxcvt_tensor *t, bool finite) {
    const unsigned bits = oracle_bits(t->format.element);
    for (size_t i = 0; i < t->rows * t->cols; i++) {
        const uint32_t code = (uint32_t)(i % (1U << bits));
        put_code(t->data, i, bits,
                 finite && !isfinite(oracle_value(t->format.element, code)) ? 0 : code);
    }
}

/* Scales drift up or down, so that the decode tables in use must be moved along. */
TEST(every_code_under_every_one_byte_scale) {
    for (size_t i = 0; i < (size_t)6 * 2 * 2; i++) {
        const mxcvt_format format =
            i % 6 == 5 ? named_format("nvfp4")
                       : (mxcvt_format){float_elements[i % 6], .scale = MXCVT_E8M0};
        const mxcvt_type wide = MXCVT_F16 + i / 6 % 2;
        const bool ordinary = i < 12;
        mxcvt_tensor t = new_tensor(format, 1, COUNT);
        fill_every_code(&t, ordinary);
        t.tensor_scale = i % 6 == 5 ? random_scale(12) : 1;
        for (size_t b = 0; b < t.scales_size; b++) {
            const size_t step = b * 256 / t.scales_size, code = i / 6 % 2 ? step : 255 - step;
            ((uint8_t *)t.scales)[b] = (uint8_t)(ordinary ? 30 + code * 3 / 4 : code);
        }
        spy_on_dequantize(&t, wide, (mxcvt_options){.overflow = random_below(3)},
                          ordinary ? ALL : ANY_SHARE);
        free_tensor(&t);
    }
}

TEST(every_code_under_wide_scales) {
    static const float odd[] = {0, -0.0F, -3, INFINITY, NAN, 1e-45F, 1e-37F, 3e38F};
    for (size_t i = 0; i < 8; i++) {
        mxcvt_format format = named_format("fp8_channel");
        format.element = float_elements[i % 2];
        mxcvt_tensor t = new_tensor(format, 32, 512);
        const bool ordinary = i < 4;
        fill_every_code(&t, ordinary || i % 2);
        for (size_t row = 0; row < t.rows; row++)
            ((float *)t.scales)[row] =
                !ordinary && row < COUNT_OF(odd) ? odd[row] : random_scale(ordinary ? 30 : 126);
        spy_on_dequantize(&t, MXCVT_F16 + i / 2 % 2, (mxcvt_options){.overflow = random_below(3)},
                          ordinary ? ALL : ANY_SHARE);
        free_tensor(&t);
    }
}

int main(void) {
    rounds = getenv("MXCVT_TEST_QUICK") ? 2 : 16;
    if (!any_tier_has_fast_paths()) {
        print_message("skipped: no tier that runs here has fast paths\n");
        return 77;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_under_given_powers_of_two),
        cmocka_unit_test(every_rule_for_powers_of_two),
        cmocka_unit_test(every_value_under_nvfp4_scales),
        cmocka_unit_test(every_maximum_for_nvfp4),
        cmocka_unit_test(nvfp4_of_nothing_but_zeros),
        cmocka_unit_test(every_code_cast_to_f32),
        cmocka_unit_test(every_value_over_a_divisor),
        cmocka_unit_test(every_rule_for_int8),
        cmocka_unit_test(stochastic_rounding_of_bf16),
        cmocka_unit_test(the_approximate_search_decides_most_blocks_as_the_definition_does),
        cmocka_unit_test(every_packing_layout_and_block_on_sparse_weights),
        cmocka_unit_test(small_inputs),
        cmocka_unit_test(one_short_row),
        cmocka_unit_test(packed_8_and_casts),
        cmocka_unit_test(what_a_fast_path_cannot_do_is_declined),
        cmocka_unit_test(long_and_ragged_rows_with_runs_that_are_declined),
        cmocka_unit_test(every_code_under_every_one_byte_scale),
        cmocka_unit_test(every_code_under_wide_scales),
    };
    return cmocka_run_group_tests(tests, report_tiers, NULL);
}
