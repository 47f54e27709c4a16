/* Inputs that have broken other converters, with the right results written out. */
#include <math.h>

#include "hostile.h"
#include "machine.h"
#include "oracle.h"

#define FLOATS(...) (const float[]){__VA_ARGS__}, COUNT_OF(((const float[]){__VA_ARGS__}))

static void assert_cast(mxcvt_type to, const float *values, size_t count, const char *hex) {
    FOR_EACH_TIER (isa) {
        mxcvt_tensor t = quantized((mxcvt_format){to, .packing = MXCVT_PACK_BYTES}, values, 1,
                                   count, (mxcvt_options){.isa = isa});
        assert_bytes(t.data, hex);
        free_tensor(&t);
    }
}

static void assert_row(mxcvt_format format, const float *values, size_t count, const char *scales,
                       const char *data) {
    float row[32] = {0};
    memcpy(row, values, count * sizeof *values);
    FOR_EACH_TIER (isa) {
        const mxcvt_options options = {.isa = isa,
                                       .tensor_scale = format.scale == MXCVT_E4M3 ? 1 : 0};
        mxcvt_tensor t = quantized(format, row, 1, 32, options);
        assert_bytes(t.scales, scales);
        assert_bytes(t.data, data);
        free_tensor(&t);
    }
}

TEST(rounds_once) {
    assert_cast(MXCVT_E4M3, FLOATS(float_of(0x3f880001), float_of(0x3f880000)), "39 38");
    assert_row(named_format("mxint8"), FLOATS(float_of(0x3f824000)), "7F", "41");
}

TEST(ties_and_carries) {
    assert_cast(MXCVT_E2M1, FLOATS(0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5),
                "00 02 02 04 04 06 06");
    assert_cast(MXCVT_E4M3, FLOATS(1.97F, 15 * 0x1p-10F, 464), "40 08 7E");
}

TEST(fnuz_has_no_negative_zero) { assert_cast(MXCVT_E4M3FNUZ, FLOATS(-0x1p-20F, -0.0F), "00 00"); }

TEST(nan_codes_are_not_numbers) {
    FOR_EACH_TIER (isa) {
        float values[2];
        assert_ok(mxcvt_convert(values, MXCVT_F32, "\x7f\xff", MXCVT_E4M3, 2,
                                &(mxcvt_options){.isa = isa}));
        assert_bytes(values, "00 00 C0 7F 00 00 C0 FF");
    }
}

TEST(subnormals_survive_flush_to_zero) {
    uint32_t values[32];
    uint16_t decoded[32];
    for (size_t i = 0; i < 32; i++)
        values[i] = 0x00400000;
    mxcvt_tensor t = new_tensor(named_format("mxfp8"), 1, 32);
    for (int attempt = 0; attempt < 20; attempt++) {
        FOR_EACH_TIER (isa) {
            enter_hostile_fp_mode();
            const int failed =
                mxcvt_quantize(&t, values, MXCVT_F32, &(mxcvt_options){.isa = isa}) ||
                mxcvt_dequantize(decoded, MXCVT_BF16, &t, &(mxcvt_options){.isa = isa});
            leave_hostile_fp_mode();
            assert_false(failed);
            assert_bytes(t.scales, "00");
            assert_bytes(t.data, "38 38");
            assert_int_equal(decoded[31], 0x0040);
        }
    }
    free_tensor(&t);
}

TEST(scales_come_from_the_exact_maximum) {
    assert_row(named_format("mxfp8"), FLOATS(0x1p-120F), "00", "70 00");
    assert_row(named_format("mxfp8"), FLOATS(float_of(0x42ffffff), 1), "7D", "7E 48");
    assert_row(named_format("nvfp4"), FLOATS(6.1875F, 2.5625F), "38", "57");
}

TEST(nan_in_any_lane_reaches_the_scale) {
    for (size_t lane = 0; lane < 32; lane++) {
        float row[32] = {1, 1, 1};
        row[lane] = NAN;
        assert_row(named_format("mxfp8"), row, 32, "FF", "00 00 00");
    }
}

TEST(nibble_orders) {
    const float row[17] = {1, 6, [16] = -2};
    mxcvt_format format = named_format("mxfp4");
    assert_row(format, row, 17, "7F", "72");
    format.packing = MXCVT_PACK_HIGH_FIRST;
    assert_row(format, row, 17, "7F", "27");
    format.packing = MXCVT_PACK_GGUF;
    assert_row(format, row, 17, "", "7F C2 07");
}

TEST(scale_padding_is_zeroed) {
    static float ones[129 * 160];
    for (size_t i = 0; i < COUNT_OF(ones); i++)
        ones[i] = 1;
    mxcvt_format format = named_format("mxfp8");
    format.scale_layout = MXCVT_SCALES_CUBLAS;
    mxcvt_tensor t = quantized(format, ones, 129, 160, (mxcvt_options){0});
    size_t zeros = 0;
    for (size_t i = 0; i < t.scales_size; i++)
        zeros += ((uint8_t *)t.scales)[i] == 0;
    assert_int_equal(t.scales_size, 2048);
    assert_int_equal(zeros, 1403);
    free_tensor(&t);
}

TEST(blocks_start_afresh_in_each_row) {
    float rows[2 * 48];
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        rows[i] = i < 48 ? 1 : 64;
    mxcvt_tensor t = quantized(named_format("mxfp4"), rows, 2, 48, (mxcvt_options){0});
    assert_bytes(t.scales, "7D 7D 83 83");
    free_tensor(&t);
}

TEST(f16_can_decode_past_its_range) {
    const uint16_t largest = 0x7bff;
    uint16_t decoded;
    mxcvt_tensor t = new_tensor(named_format("mxfp8"), 1, 1);
    assert_ok(
        mxcvt_quantize(&t, &largest, MXCVT_F16, &(mxcvt_options){.scale_rule = MXCVT_SCALE_RCEIL}));
    assert_ok(mxcvt_dequantize(&decoded, MXCVT_F16, &t, NULL));
    assert_int_equal(decoded, 0x7c00);
    assert_ok(mxcvt_dequantize(&decoded, MXCVT_F16, &t,
                               &(mxcvt_options){.overflow = MXCVT_OVERFLOW_SATURATE}));
    assert_int_equal(decoded, largest);
    free_tensor(&t);
}

TEST(amax_sees_every_element) {
    uint8_t values[4 * 300];
    for (size_t i = 0; i < (size_t)3 * 300; i++) {
        const mxcvt_type wide = MXCVT_F32 + i % 3;
        const size_t count = 1 + i / 3;
        const float planted = (float[]){-3, 0x1p-20F, -INFINITY, -NAN}[random_below(4)];
        memset(values, 0, sizeof values);
        put_code(values, random_below(2) ? count - 1 : random_below(count), oracle_bits(wide),
                 oracle_code(wide, planted, 0, 0, 0));
        FOR_EACH_TIER (isa) {
            float amax;
            const void *guarded = guarded_copy(0, values, count * oracle_bits(wide) / 8);
            assert_ok(mxcvt_amax(&amax, guarded, wide, count, &(mxcvt_options){.isa = isa}));
            assert_int_equal(bits_of(amax), bits_of(fabsf(planted)));
            assert_ok(mxcvt_amax(&amax, NULL, wide, 0, NULL));
            assert_int_equal(bits_of(amax), 0);
        }
    }
}

TEST(lengths_past_32_bits) {
    if (getenv("MXCVT_TEST_QUICK") || mxcvt_default_isa() == MXCVT_ISA_SCALAR) {
        print_message("skipped: 4 Gi elements take too long without native vector kernels\n");
        skip();
    }
    const size_t last_block = 1ULL << 32, count = last_block + 32;
    const mxcvt_format format = named_format("mxfp4");
    mxcvt_tensor t;
    assert_ok(mxcvt_tensor_init(&t, &format, 1, count));
    uint16_t *wide = (uint16_t *)map_cheaply(2 * count);
    t.data = map_cheaply(t.data_size);
    t.scales = map_cheaply(t.scales_size);

    wide[last_block + 1] = 0x4140; /* 12 */
    assert_ok(mxcvt_quantize(&t, wide, MXCVT_BF16, NULL));
    assert_bytes((uint8_t *)t.scales + last_block / 32 - 1, "00 80");
    assert_bytes((uint8_t *)t.data + last_block / 2 - 1, "00 70 00");
    wide[last_block + 1] = 0;
    assert_ok(mxcvt_dequantize(wide, MXCVT_BF16, &t, NULL));
    assert_bytes(wide + last_block, "00 00 40 41");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounds_once),
        cmocka_unit_test(ties_and_carries),
        cmocka_unit_test(fnuz_has_no_negative_zero),
        cmocka_unit_test(nan_codes_are_not_numbers),
        cmocka_unit_test(subnormals_survive_flush_to_zero),
        cmocka_unit_test(scales_come_from_the_exact_maximum),
        cmocka_unit_test(nan_in_any_lane_reaches_the_scale),
        cmocka_unit_test(nibble_orders),
        cmocka_unit_test(scale_padding_is_zeroed),
        cmocka_unit_test(blocks_start_afresh_in_each_row),
        cmocka_unit_test(f16_can_decode_past_its_range),
        cmocka_unit_test(amax_sees_every_element),
        cmocka_unit_test(lengths_past_32_bits),
    };
    return cmocka_run_group_tests(tests, report_tiers, NULL);
}
