/* The bytes of version 1.0, which the other tests hold against an oracle. A digest may change only
 * to correct a wrong result. Every compiler, tier and set of dependencies must give these. */
#include "support.h"

enum { ROWS = 131, COLS = 352, COUNT = ROWS * COLS };

static const struct {
    const char *format;
    mxcvt_scale_rule rule;
    uint32_t digests[3]; /* by rounding; zero where it is refused */
} frozen[] = {
    {"mxfp8", MXCVT_SCALE_DEFAULT, {0xbf141448, 0xc8defc7f, 0x2657140e}},
    {"mxfp8_e5m2", MXCVT_SCALE_DEFAULT, {0x119f7a28, 0x3e545c3b, 0x8f5f1188}},
    {"mxfp6", MXCVT_SCALE_DEFAULT, {0x226940e1, 0x986c7826, 0x375c4ed0}},
    {"mxfp6_e3m2", MXCVT_SCALE_DEFAULT, {0xa38c6842, 0x4b34e66a, 0x12bdb898}},
    {"mxfp4", MXCVT_SCALE_DEFAULT, {0x82f8df0b, 0x5250607c, 0x9ce1b13a}},
    {"mxint8", MXCVT_SCALE_DEFAULT, {0xceb6ea4c, 0x71abf441, 0x25e4a79d}},
    {"nvfp4", MXCVT_SCALE_DEFAULT, {0x4f4840f5, 0x7e607121, 0x887d5c45}},
    {"fp8_tensor", MXCVT_SCALE_DEFAULT, {0x8c6b8666, 0x266c8780, 0x53e2e1e8}},
    {"fp8_channel", MXCVT_SCALE_DEFAULT, {0x8c4c94b1, 0x1e4e3d7e, 0x974aed30}},
    {"fp8_block", MXCVT_SCALE_DEFAULT, {0x377ad71e, 0x392d7ed9, 0xc1aee492}},
    {"mxfp4", MXCVT_SCALE_CEIL, {0x66be766d, 0xf08e89da, 0xec35c3cc}},
    {"mxfp4", MXCVT_SCALE_RCEIL, {0xea4d4dc4, 0x351c3567, 0x9728a15d}},
    {"mxfp4", MXCVT_SCALE_EVEN, {0x1a5a71b1, 0x2939f279, 0x7c8b53b2}},
    {"mxfp4", MXCVT_SCALE_SEARCH, {0x36fb543b}},
    {"nvfp4", MXCVT_SCALE_SEARCH, {0xc05bc721}},
};

/* FNV-1a. */
static uint32_t mix(uint32_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x01000193;
    return hash;
}

/* From integers alone, so that no maths library has a say. Each row has its own magnitude. */
static const float *input(void) {
    static float values[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        const uint32_t noise = mix(mix(0, &i, sizeof i), "salt", 4);
        const uint32_t exponent = 110 + i / COLS % 13 + (noise >> 23 & 3) + (noise >> 25 & 3);
        values[i] = float_of((noise & 0x807fffff) | exponent << 23);
    }
    return values;
}

static uint32_t digest(const char *format, mxcvt_options options) {
    static uint16_t decoded[COUNT];
    mxcvt_tensor t = quantized(named_format(format), input(), ROWS, COLS, options);
    assert_ok(mxcvt_dequantize(decoded, MXCVT_BF16, &t, &options));
    uint32_t hash = mix(mix(0x811c9dc5, t.data, t.data_size), t.scales, t.scales_size);
    hash = mix(mix(hash, &t.tensor_scale, sizeof t.tensor_scale), decoded, sizeof decoded);
    free_tensor(&t);
    return hash;
}

TEST(each_format_keeps_its_bytes) {
    FOR_EACH_TIER (isa) {
        for (size_t i = 0; i < COUNT_OF(frozen); i++) {
            for (mxcvt_rounding r = 0; r < 3 && frozen[i].digests[r]; r++) {
                const mxcvt_options options = {r, .scale_rule = frozen[i].rule, .isa = isa,
                                               .seed = 7, .first_index = (1ULL << 33) - 1001};
                assert_int_equal(digest(frozen[i].format, options), frozen[i].digests[r]);
            }
        }
    }
}

static uint32_t calibrated_digest(const char *name, size_t rank, mxcvt_isa isa) {
    static float mean_squares[COLS];
    const float *factors = input();
    for (size_t col = 0; col < COLS; col++) {
        mean_squares[col] = 0x1p-20F;
        for (size_t a = 0; a < rank; a++)
            mean_squares[col] += factors[col * rank + a] * factors[col * rank + a];
    }
    mxcvt_tensor t = new_tensor(named_format(name), ROWS, COLS);
    mxcvt_calibration *calibration;
    assert_ok(mxcvt_calibration_create(&calibration, &t.format, COLS, mean_squares, factors, rank));
    assert_ok(mxcvt_quantize_calibrated(&t, input(), MXCVT_F32, calibration,
                                        &(mxcvt_options){.isa = isa}));
    const uint32_t hash = mix(mix(0x811c9dc5, t.data, t.data_size), t.scales, t.scales_size);
    mxcvt_calibration_free(calibration);
    free_tensor(&t);
    return hash;
}

/* The tables are solved once for all tiers, so only this shows that other CPUs get the same. */
TEST(calibrated_rounding_keeps_its_bytes) {
    FOR_EACH_TIER (isa) {
        assert_int_equal(calibrated_digest("nvfp4", 0, isa), 0x2dced2d9);
        assert_int_equal(calibrated_digest("nvfp4", 13, isa), 0x3574a17a);
        assert_int_equal(calibrated_digest("mxfp4", 13, isa), 0x68d7bdb4);
        assert_int_equal(calibrated_digest("mxfp6", 13, isa), 0x2b0bbeb6);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_format_keeps_its_bytes),
                                       cmocka_unit_test(calibrated_rounding_keeps_its_bytes)};
    return cmocka_run_group_tests(tests, report_tiers, NULL);
}
