/* The packed-8 instructions. */
#include <math.h>

#include "hostile.h"
#include "oracle.h"

enum { MAX_COUNT = 2400, MAX_GROUPS = MAX_COUNT / 8 };

TEST(composable_kernel_values) {
    static const struct {
        mxcvt_type type;
        float x, scale;
        uint8_t saturated, nonfinite;
    } rows[] = {
        {MXCVT_E4M3, 1024, 4, 0x78, 0x78},
        {MXCVT_E4M3, 10000, 32, 0x7a, 0x7a},
        {MXCVT_E4M3, 256, 0.5F, 0x7e, 0x7f},
        {MXCVT_E4M3, INFINITY, 2, 0x7e, 0x7f},
        {MXCVT_E5M2, 1024, 4, 0x5c, 0x5c},
        {MXCVT_E5M2, 65536, 4, 0x74, 0x74},
        {MXCVT_E5M2, 31000, 0.5F, 0x7b, 0x7c},
        {MXCVT_E5M2, INFINITY, 2, 0x7b, 0x7c},
        {MXCVT_E2M3, 4.75F, 4, 0x0a, 0x0a},
        {MXCVT_E2M3, 0.25F, 2, 0x01, 0x01},
        {MXCVT_E2M1, 20, 4, 6, 6},
        {MXCVT_E2M1, NAN, 4, 7, 7},
    };
    FOR_EACH_TIER (isa) {
        for (size_t i = 0; i < 2 * COUNT_OF(rows); i++) {
            const mxcvt_options options = {.isa = isa, .overflow = MXCVT_OVERFLOW_SATURATE + i % 2};
            uint8_t code = 0xff;
            assert_ok(mxcvt_pk8_encode(&code, rows[i / 2].type, &rows[i / 2].x, MXCVT_F32, 1,
                                       &rows[i / 2].scale, NULL, &options));
            assert_int_equal(code, i % 2 ? rows[i / 2].nonfinite : rows[i / 2].saturated);
        }
    }
}

TEST(decoding_takes_one_byte_of_the_word) {
    const uint32_t word = 0x7e7f8081;
    const uint8_t two = 0x40;
    FOR_EACH_TIER (isa) {
        for (unsigned byte = 0; byte < 4; byte++) {
            float value;
            assert_ok(mxcvt_pk8_decode(&value, MXCVT_F32, &two, MXCVT_E4M3, 1, &word, byte,
                                       &(mxcvt_options){.isa = isa}));
            assert_true(value == (float)(8 >> byte));
        }
    }
}

static void check_equivalence(mxcvt_type element, mxcvt_type wide, size_t count,
                              mxcvt_options options) {
    static uint8_t src[4 * MAX_COUNT], expected[4 * MAX_COUNT], actual[4 * MAX_COUNT];
    static uint32_t scales[MAX_GROUPS], words[MAX_GROUPS];
    const size_t groups = (count + 7) / 8, wide_size = oracle_bits(wide) / 8;
    const unsigned bits = oracle_bits(element);
    fill_awkward(src, wide, count, element);
    mxcvt_tensor t = new_tensor((mxcvt_format){element, .scale = MXCVT_E8M0}, 1, count);
    assert_ok(mxcvt_quantize(&t, src, wide, &options));
    assert_ok(mxcvt_dequantize(expected, wide, &t, &options));
    for (size_t g = 0; g < groups; g++) {
        const uint32_t code = ((uint8_t *)t.scales)[g / 4];
        scales[g] = code << 23 | ((uint32_t)random_bits() & 0x807fffff);
        words[g] = code << 16 | ((uint32_t)random_bits() & 0xff00ffff);
    }

    void *out = guarded_copy(0, actual, t.data_size);
    assert_ok(mxcvt_pk8_encode(out, element, guarded_copy(1, src, count * wide_size), wide, count,
                               guarded_copy(2, scales, 4 * groups), NULL, &options));
    assert_memory_equal(out, t.data, t.data_size);
    assert_canaries();

    for (size_t g = 0; g < groups; g++) {
        options.first_index = 8 * g;
        assert_ok(mxcvt_pk8_encode(actual + g * bits, element, src + 8 * g * wide_size, wide,
                                   g + 1 < groups ? 8 : count - 8 * g, (const float *)&scales[g],
                                   NULL, &options));
    }
    assert_memory_equal(actual, t.data, t.data_size);

    out = guarded_copy(0, actual, count * wide_size);
    assert_ok(mxcvt_pk8_decode(out, wide, guarded_copy(1, t.data, t.data_size), element, count,
                               guarded_copy(2, words, 4 * groups), 2, &options));
    assert_memory_equal(out, expected, count * wide_size);
    assert_canaries();
    free_tensor(&t);
}

TEST(quantizing_equals_packed_8_group_by_group) {
    FOR_EACH_TIER (isa) {
        for (size_t i = 0; i < (size_t)8 * 3 * 3 * 4; i++)
            check_equivalence(MXCVT_E4M3 + i % 8, MXCVT_F32 + i / 8 % 3,
                              random_below(i / 72 ? 150 : MAX_COUNT),
                              (mxcvt_options){.rounding = i / 24 % 3, .isa = isa});
    }
}

/* 1.03125 is a quarter of the way from 38 to 39, and D is 20. */
TEST(a_random_word_rounds_up_when_the_sum_carries) {
    const float values[16] = {1.03125F, 1, 1.09375F, [8] = 1.03125F, 1, 1.09375F},
                scales[] = {1, 1};
    uint8_t codes[16];
    assert_ok(mxcvt_pk8_encode(codes, MXCVT_E4M3, values, MXCVT_F32, 16, scales,
                               (uint32_t[]){0xfffbffff, 0xc0000}, NULL));
    assert_bytes(codes, "38 38 39 00 00 00 00 00 39 38 39");
}

TEST(random_words_match_the_oracle) {
    static uint8_t src[4 * MAX_COUNT], expected[MAX_COUNT];
    static uint32_t words[MAX_GROUPS];
    static float scales[MAX_GROUPS];
    for (size_t trial = 0; trial < 96; trial++) {
        const mxcvt_type element = MXCVT_E4M3 + trial % 4, wide = MXCVT_F32 + trial % 3;
        mxcvt_options options = {.rounding = random_below(3), .overflow = random_below(3)};
        const double range = oracle_max(element) > 1000 ? 0x1p21 : 0x1p20;
        const size_t count = random_below(MAX_COUNT);
        fill_awkward(src, wide, count, element);
        fill_random(words, sizeof words);
        for (size_t g = 0; g < MAX_GROUPS; g++)
            scales[g] = random_below(50) ? ldexpf(1, trial % 5 ? (int)random_below(8) - 4
                                                               : (int)random_below(254) - 126)
                                         : INFINITY;
        for (size_t i = 0; i < count; i++) {
            const double x = oracle_value(wide, get_code(src, i, oracle_bits(wide)));
            expected[i] = isinf(scales[i / 8])
                              ? 0
                              : (uint8_t)oracle_code(
                                    element, copysign(x / scales[i / 8], x), MXCVT_ROUND_STOCHASTIC,
                                    fmod(words[i >> 3], range) / range, options.overflow);
        }
        const size_t word_bytes = (count + 7) / 8 * 4;
        FOR_EACH_TIER (isa) {
            options.isa = isa;
            void *actual = guarded_copy(0, src, count);
            assert_ok(mxcvt_pk8_encode(actual, element, src, wide, count,
                                       guarded_copy(1, scales, word_bytes),
                                       guarded_copy(2, words, word_bytes), &options));
            assert_memory_equal(actual, expected, count);
            assert_canaries();
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(composable_kernel_values),
        cmocka_unit_test(decoding_takes_one_byte_of_the_word),
        cmocka_unit_test(quantizing_equals_packed_8_group_by_group),
        cmocka_unit_test(a_random_word_rounds_up_when_the_sum_carries),
        cmocka_unit_test(random_words_match_the_oracle),
    };
    return cmocka_run_group_tests(tests, report_tiers, NULL);
}
