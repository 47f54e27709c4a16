/* Every 16-bit input, every code and every scale, on every tier, against the oracle. */
#include <math.h>

#include "compare.h"
#include "hostile.h"
#include "oracle.h"

enum { ALL_16 = 1 << 16 };

static uint16_t every_16_bits[ALL_16];

static int set_up(void **state) {
    for (size_t i = 0; i < ALL_16; i++)
        every_16_bits[i] = (uint16_t)i;
    return report_tiers(state);
}

static bool can_convert(mxcvt_type to, mxcvt_type from) {
    return mxcvt_convert(NULL, to, NULL, from, 0, NULL) == MXCVT_OK;
}

static void convert_in_every_mode(const void *src, mxcvt_type from, size_t count) {
    for (mxcvt_type to = 0; mxcvt_type_name(to); to++) {
        for (int mode = 0; mode < 6 && can_convert(to, from); mode++)
            compare_convert(to, src, from, count,
                            (mxcvt_options){.rounding = mode % 3,
                                            .overflow = 1 + mode / 3,
                                            .seed = random_bits()});
    }
}

TEST(casts_of_all_16_bit_inputs) {
    convert_in_every_mode(every_16_bits, MXCVT_F16, ALL_16);
    convert_in_every_mode(every_16_bits, MXCVT_BF16, ALL_16);
}

/* Each top half, with a low half at or beside a place where some type has a tie. */
TEST(casts_of_f32_around_ties) {
    static const uint32_t lows[] = {0,      0,      1,      0xfff,  0x1000, 0x1001,
                                    0x3000, 0x7fff, 0x8000, 0x8001, 0xf000, 0xffff};
    static uint32_t inputs[ALL_16];
    for (uint32_t i = 0; i < ALL_16; i++)
        inputs[i] = i << 16 | lows[random_below(COUNT_OF(lows))];
    convert_in_every_mode(inputs, MXCVT_F32, ALL_16);
}

TEST(casts_of_every_code) {
    for (mxcvt_type from = MXCVT_E4M3; mxcvt_type_name(from); from++) {
        const unsigned bits = oracle_bits(from);
        if (bits > 8)
            continue;
        uint8_t codes[256] = {0};
        for (uint32_t i = 0; i < 256; i++)
            put_code(codes, i, bits, i % (1U << bits));
        convert_in_every_mode(codes, from, 256);
        /* Each code alone too, since one NaN sends its whole run down the careful path. */
        for (uint32_t code = 0; code < 1U << bits && can_convert(MXCVT_F32, from); code++) {
            for (mxcvt_type wide = MXCVT_F32; wide <= MXCVT_BF16; wide++)
                compare_convert(wide, &code, from, 1, (mxcvt_options){0});
        }
    }
}

TEST(casts_of_every_length) {
    static uint8_t src[4 * 4200];
    for (size_t i = 0; i < 3000; i++) {
        const mxcvt_type to = random_below(MXCVT_E8M0 + 1), from = random_below(MXCVT_E8M0 + 1);
        const size_t count = i % 8 ? i / 8 % 200 : (1024U << i / 8 % 3) - 3 + random_below(7);
        fill_random(src, 4 * count);
        if (can_convert(to, from))
            compare_convert(to, src, from, count,
                            (mxcvt_options){.rounding = random_below(3),
                                            .overflow = random_below(3),
                                            .first_index = random_bits()});
    }
}

/* In order, each block's values lie together, and so every binade serves as a maximum. */
TEST(named_formats_on_all_16_bit_inputs) {
    for (size_t f = 0; mxcvt_format_name(f); f++) {
        for (mxcvt_type wide = MXCVT_F16; wide <= MXCVT_BF16; wide++) {
            mxcvt_tensor tensor = new_tensor(named_format(mxcvt_format_name(f)), 512, 128);
            compare_quantize(&tensor, every_16_bits, wide, (mxcvt_options){.amax = 1000});
            free_tensor(&tensor);
        }
    }
}

/* One value in each block, for the edges of the rules; alone, as a tiny scale changes the path. */
TEST(every_rule_on_every_binade) {
    static const uint32_t mantissas[] = {
        0,        1,        0x3fffff, 0x400000, 0x400001, 0x5fffff, 0x600000, 0x600001, 0x6fffff,
        0x700000, 0x700001, 0x780000, 0x7e0000, 0x7e0001, 0x7effff, 0x7f0000, 0x7f8000, 0x7fffff};
    for (size_t i = 0; i < (size_t)8 * 4 * 256; i++) {
        const mxcvt_format format = {MXCVT_E4M3 + i % 8, MXCVT_E8M0, .block_cols = 8};
        uint32_t values[COUNT_OF(mantissas)][8] = {{0}};
        for (size_t m = 0; m < COUNT_OF(mantissas); m++)
            values[m][m % 8] = (uint32_t)(i / 32) << 23 | mantissas[m];
        mxcvt_tensor tensor = new_tensor(format, COUNT_OF(mantissas), 8);
        compare_quantize(&tensor, values, MXCVT_F32,
                         (mxcvt_options){.scale_rule = MXCVT_SCALE_FLOOR + i / 8 % 4});
        free_tensor(&tensor);
    }
}

TEST(every_binade_under_every_given_scale) {
    uint16_t values[512];
    for (size_t i = 0; i < (size_t)8 * 255; i++) {
        for (size_t j = 0; j < COUNT_OF(values); j++)
            values[j] = (uint16_t)(j << 7 | (random_below(2) ? random_below(128) : 0));
        mxcvt_tensor tensor =
            new_tensor((mxcvt_format){MXCVT_E4M3 + i % 8, .scale = MXCVT_E8M0}, 1, 512);
        memset(tensor.scales, (int)(i / 8), tensor.scales_size);
        compare_quantize(
            &tensor, values, MXCVT_BF16,
            (mxcvt_options){random_below(3), random_below(3), .scale_rule = MXCVT_SCALE_GIVEN});
        free_tensor(&tensor);
    }
}

/* With every code, and again with the finite ones alone, which take the fast paths. */
static void decode_under_every_scale(mxcvt_format format) {
    const unsigned bits = oracle_bits(format.element);
    mxcvt_tensor tensor = new_tensor(format, 1, 256);
    tensor.tensor_scale = 0.37F;
    for (size_t i = 0; i < (size_t)2 * 256 * 3; i++) {
        for (uint32_t j = 0; j < 256; j++) {
            const uint32_t code = j % (1U << bits);
            put_code(tensor.data, j, bits,
                     i % 2 && !isfinite(oracle_value(format.element, code)) ? 0 : code);
        }
        memset(tensor.scales, (int)(i / 6), tensor.scales_size);
        compare_dequantize(&tensor, MXCVT_F32 + i / 2 % 3,
                           (mxcvt_options){.overflow = random_below(3)});
    }
    free_tensor(&tensor);
}

TEST(every_code_under_every_scale) {
    for (mxcvt_type element = MXCVT_E4M3; element <= MXCVT_INT8; element++)
        decode_under_every_scale((mxcvt_format){element, .scale = MXCVT_E8M0});
    decode_under_every_scale(named_format("nvfp4"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(casts_of_all_16_bit_inputs),
        cmocka_unit_test(casts_of_f32_around_ties),
        cmocka_unit_test(casts_of_every_code),
        cmocka_unit_test(casts_of_every_length),
        cmocka_unit_test(named_formats_on_all_16_bit_inputs),
        cmocka_unit_test(every_rule_on_every_binade),
        cmocka_unit_test(every_binade_under_every_given_scale),
        cmocka_unit_test(every_code_under_every_scale),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
