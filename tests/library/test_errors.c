/* Bad arguments get the status that names their cause, and nothing is written. */
#include <math.h>

#include "hostile.h"

static struct Memory {
    float wide[2 * 64];
    uint8_t data[2 * 64], scales[512];
} memory, untouched;
static mxcvt_tensor t;
static mxcvt_options o;

static void reset(const char *name) {
    const mxcvt_format format = named_format(name);
    assert_ok(mxcvt_tensor_init(&t, &format, 2, 64));
    t.data = memory.data;
    t.scales = memory.scales;
    o = (mxcvt_options){0};
    memset(&memory, 0x3c, sizeof memory);
}

#define assert_refused(name, change, call, status)                                                 \
    do {                                                                                           \
        reset(name);                                                                               \
        change;                                                                                    \
        untouched = memory;                                                                        \
        assert_int_equal(call, MXCVT_ERROR_##status);                                              \
        assert_memory_equal(&memory, &untouched, sizeof memory);                                   \
    } while (0)

#define QUANTIZE mxcvt_quantize(&t, memory.wide, MXCVT_F32, &o)
#define DEQUANTIZE mxcvt_dequantize(memory.wide, MXCVT_F32, &t, &o)
#define NOTHING (void)0

#define assert_both_refuse(name, change, status)                                                   \
    assert_refused(name, change, QUANTIZE, status);                                                \
    assert_refused(name, change, DEQUANTIZE, status)

TEST(null_pointers) {
    assert_both_refuse("mxfp8", t.data = NULL, NULL_POINTER);
    assert_both_refuse("mxfp8", t.scales = NULL, NULL_POINTER);
    assert_refused("mxfp8", NOTHING, mxcvt_quantize(NULL, memory.wide, MXCVT_F32, &o),
                   NULL_POINTER);
    assert_refused("mxfp8", NOTHING, mxcvt_quantize(&t, NULL, MXCVT_F32, &o), NULL_POINTER);
    assert_refused("mxfp8", NOTHING, mxcvt_dequantize(NULL, MXCVT_F32, &t, &o), NULL_POINTER);
    assert_int_equal(mxcvt_format_from_name(NULL, "mxfp8"), MXCVT_ERROR_NULL_POINTER);
    assert_int_equal(mxcvt_format_from_name(&t.format, NULL), MXCVT_ERROR_NULL_POINTER);
    assert_int_equal(mxcvt_tensor_init(NULL, &t.format, 1, 1), MXCVT_ERROR_NULL_POINTER);
    assert_int_equal(mxcvt_tensor_init(&t, NULL, 1, 1), MXCVT_ERROR_NULL_POINTER);
    assert_int_equal(mxcvt_amax(NULL, memory.wide, MXCVT_F32, 1, NULL), MXCVT_ERROR_NULL_POINTER);
}

TEST(unknown_values) {
    assert_both_refuse("mxfp8", o.rounding = 3, ROUNDING);
    assert_both_refuse("mxfp8", o.overflow = -1, OVERFLOW_MODE);
    assert_both_refuse("mxfp8", o.scale_rule = 99, SCALE_RULE);
    assert_both_refuse("mxfp8", o.isa = 99, ISA);
    assert_both_refuse("mxfp8", t.format.element = 99, ELEMENT_TYPE);
    assert_both_refuse("mxfp8", t.format.scale = -1, SCALE_TYPE);
    assert_both_refuse("mxfp8", t.format.packing = 4, PACKING);
    assert_both_refuse("mxfp8", t.format.scale_layout = 3, SCALE_LAYOUT);
    assert_both_refuse("mxfp8", o.reserved[4] = 1ULL << 63, RESERVED);
    static const mxcvt_pool newer = {.reserved[1] = 1}, empty;
    assert_both_refuse("mxfp8", o.pool = &newer, RESERVED);
    assert_both_refuse("mxfp8", o.pool = &empty, NULL_POINTER);
    assert_both_refuse("mxfp8", t.reserved[6] = 1, RESERVED);
    assert_both_refuse("mxfp8", t.format.reserved[5] = 1, RESERVED);
    assert_refused("mxfp8", NOTHING, mxcvt_quantize(&t, memory.wide, MXCVT_E4M3, &o), WIDE_TYPE);
    assert_refused("mxfp8", NOTHING, mxcvt_dequantize(memory.wide, MXCVT_F64, &t, &o), WIDE_TYPE);
    assert_both_refuse("mxfp8", t.format.element = MXCVT_F64, ELEMENT_TYPE);
    assert_both_refuse("fp8_channel", t.format.scale = MXCVT_F64, SCALE_TYPE);
    assert_int_equal(mxcvt_format_from_name(&t.format, "MXFP8"), MXCVT_ERROR_FORMAT_NAME);
}

TEST(sizes_and_overlaps) {
    assert_both_refuse("mxfp8", t.data_size--, SHORT_BUFFER);
    assert_both_refuse("mxfp8", t.scales_size--, SHORT_BUFFER);
    assert_both_refuse("mxfp8", t.cols = 32, TENSOR_GEOMETRY);
    assert_both_refuse("mxfp8", o.row_stride = 63, ROW_STRIDE);
    assert_both_refuse("mxfp8", o.row_stride = SIZE_MAX / 4, TOO_LARGE);
    assert_both_refuse("mxfp8", t.rows = SIZE_MAX / 64 + 2, TOO_LARGE);
    assert_both_refuse("mxfp8", t.data = (char *)memory.wide + sizeof memory.wide - 1, OVERLAP);
    assert_both_refuse("mxfp8", t.scales = memory.wide, OVERLAP);
    assert_refused("mxfp8", t.scales = memory.data + 127, QUANTIZE, OVERLAP);
}

TEST(impossible_combinations) {
    assert_both_refuse("mxint8", t.format.scale = MXCVT_NONE, ELEMENT_TYPE);
    assert_both_refuse("nvfp4", t.format.element = MXCVT_E4M3, SCALE_TYPE);
    assert_both_refuse("nvfp4", t.format.block_cols = 32, BLOCK_SHAPE);
    assert_both_refuse("mxfp6", t.format.packing = MXCVT_PACK_HIGH_FIRST, PACKING);
    assert_both_refuse("mxfp4", (t.format.packing = MXCVT_PACK_GGUF, t.cols = 48), PACKING);
    assert_both_refuse("nvfp4", (t.format.packing = MXCVT_PACK_GGUF, t.cols = 96), PACKING);
    assert_both_refuse("fp8_channel", t.format.scale_layout = MXCVT_SCALES_CUBLAS, SCALE_LAYOUT);
    assert_refused("mxfp8", o.overflow = MXCVT_OVERFLOW_NONFINITE, QUANTIZE, OVERFLOW_MODE);
    assert_refused("mxfp8", o.scale_rule = MXCVT_SCALE_AMAX, QUANTIZE, SCALE_RULE);
    assert_refused("mxfp8", o.scale_rule = MXCVT_SCALE_SEARCH, QUANTIZE, SCALE_RULE);
    assert_refused("mxfp4", o.scale_rule = MXCVT_SCALE_SEARCH_SUBNORMAL, QUANTIZE, SCALE_RULE);
    assert_refused("nvfp4", o.scale_rule = MXCVT_SCALE_CEIL, QUANTIZE, SCALE_RULE);
    assert_refused("nvfp4", (o.scale_rule = MXCVT_SCALE_SEARCH, o.rounding = MXCVT_ROUND_ZERO),
                   QUANTIZE, SCALE_RULE);
    assert_refused("fp8_tensor", o.tensor_scale = 2, QUANTIZE, TENSOR_SCALE);
}

static mxcvt_status repack_from(const char *name, size_t rows, void *data) {
    const mxcvt_format format = named_format(name);
    mxcvt_tensor src;
    assert_ok(mxcvt_tensor_init(&src, &format, rows, 64));
    src.data = src.scales = data;
    return mxcvt_repack(&t, &src, &o);
}

TEST(repacking) {
    assert_refused("mxfp4", NOTHING, repack_from("nvfp4", 2, memory.wide), TENSOR_MISMATCH);
    assert_refused("mxfp6", NOTHING, repack_from("mxfp6_e3m2", 2, memory.wide), TENSOR_MISMATCH);
    assert_refused("fp8_block", NOTHING, repack_from("fp8_tensor", 2, memory.wide),
                   TENSOR_MISMATCH);
    assert_refused("mxfp4", NOTHING, repack_from("mxfp4", 1, memory.wide), TENSOR_MISMATCH);
    assert_refused("mxfp4", NOTHING, repack_from("mxfp4", 2, memory.data), OVERLAP);
    assert_refused("mxfp4", NOTHING, repack_from("mxfp4", 2, NULL), NULL_POINTER);
    assert_refused("mxfp4", t.data_size--, repack_from("mxfp4", 2, memory.wide), SHORT_BUFFER);
    assert_refused("mxfp4", NOTHING, mxcvt_repack(&t, NULL, &o), NULL_POINTER);
    assert_refused("mxfp4", NOTHING, mxcvt_repack(NULL, &t, &o), NULL_POINTER);
}

#define ROWS(...) (&(mxcvt_rows){__VA_ARGS__})
#define QUANTIZE_ROWS(rows) mxcvt_quantize_rows(&t, rows, memory.wide, MXCVT_F32, &o)

#define assert_rows_refused(rows, status)                                                          \
    assert_refused("mxfp8", NOTHING, QUANTIZE_ROWS(rows), status);                                 \
    assert_refused("mxfp8", NOTHING, mxcvt_dequantize_rows(memory.wide, MXCVT_F32, &t, rows, &o),  \
                   status);                                                                        \
    assert_refused("mxfp8", NOTHING, mxcvt_repack_rows(&t, rows, &t, NULL, &o), status);           \
    assert_refused("mxfp8", NOTHING, mxcvt_repack_rows(&t, NULL, &t, rows, &o), status)

TEST(rows_that_the_tensor_lacks) {
    const int64_t past[] = {0, 2}, negative[] = {0, -1};
    assert_rows_refused(ROWS(1, .count = 2), ROW_RANGE);
    assert_rows_refused(ROWS(3, .count = 0), ROW_RANGE);
    assert_rows_refused(ROWS(1, .count = SIZE_MAX), ROW_RANGE);
    assert_rows_refused(ROWS(0, 2, .indices = past), ROW_RANGE);
    assert_rows_refused(ROWS(2, 1, .indices = past), ROW_RANGE);
    assert_rows_refused(ROWS(1, 2, .indices = negative), ROW_RANGE);
    assert_rows_refused(ROWS(0, SIZE_MAX / 2, .indices = past), TOO_LARGE);
    assert_rows_refused(ROWS(.reserved[2] = 1), RESERVED);
    assert_refused("mxfp8", memset(memory.data, 0, 16),
                   QUANTIZE_ROWS(ROWS(0, 2, .indices = (void *)memory.data)), OVERLAP);
}

TEST(rows_cannot_change_a_scale_that_others_have) {
    const mxcvt_rows *second = ROWS(1, .count = 1);
    assert_refused("fp8_block", NOTHING, QUANTIZE_ROWS(second), SHARED_SCALE);
    assert_refused("fp8_block", NOTHING, QUANTIZE_ROWS(ROWS(0, .count = 1)), SHARED_SCALE);
    assert_refused("fp8_tensor", o.amax = 3, QUANTIZE_ROWS(second), SHARED_SCALE);
    assert_refused("nvfp4", o.amax = 3, QUANTIZE_ROWS(second), SHARED_SCALE);
    assert_refused("nvfp4", o.tensor_scale = 3, QUANTIZE_ROWS(second), SHARED_SCALE);
    assert_refused("nvfp4", t.tensor_scale = 0, QUANTIZE_ROWS(second), SCALE_VALUE);
    assert_refused("fp8_tensor", memset(memory.scales, 0, 4), QUANTIZE_ROWS(second), SCALE_VALUE);

    static const float zeros[2 * 64];
    for (int i = 0; i < 2; i++) {
        assert_refused(i ? "nvfp4" : "fp8_tensor",
                       assert_ok(mxcvt_quantize(&t, zeros, MXCVT_F32, &o)), QUANTIZE_ROWS(second),
                       SHARED_SCALE);
        assert_ok(mxcvt_quantize_rows(&t, second, zeros, MXCVT_F32, &o));
        mxcvt_tensor other = quantized(t.format, memory.wide, 2, 64, o);
        assert_int_equal(mxcvt_repack_rows(&t, second, &other, second, &o),
                         MXCVT_ERROR_SHARED_SCALE);
        free_tensor(&other);
    }
}

#define GIVEN(change) (o.scale_rule = MXCVT_SCALE_GIVEN, change)

/* A comparison of floats would take these for zero, raise a flag or trap. */
TEST(scales_are_checked_alike_in_every_fp_mode) {
    static const uint32_t negative_subnormal_and_signalling_nan[] = {0x80000001, 0x7f800001};
    for (size_t round = 0; round < 200; round++) {
        reset("nvfp4");
        memcpy(round % 4 < 2 ? &o.amax : &o.tensor_scale,
               &negative_subnormal_and_signalling_nan[round % 2], sizeof(float));
        enter_hostile_fp_mode();
        const mxcvt_status status = QUANTIZE;
        leave_hostile_fp_mode();
        assert_int_equal(status, MXCVT_ERROR_SCALE_VALUE);
    }
}

TEST(unusable_scales) {
    const float bad[] = {-1, INFINITY, NAN, 0};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_refused("nvfp4", GIVEN(t.tensor_scale = bad[i]), QUANTIZE, SCALE_VALUE);
        assert_refused("fp8_channel", GIVEN(memcpy(memory.scales + 4, &bad[i], 4)), QUANTIZE,
                       SCALE_VALUE);
    }
    for (size_t i = 0; i < 3; i++) {
        assert_refused("nvfp4", o.amax = bad[i], QUANTIZE, SCALE_VALUE);
        assert_refused("nvfp4", o.tensor_scale = bad[i], QUANTIZE, SCALE_VALUE);
        assert_refused("nvfp4", GIVEN(memory.scales[7] = "\x00\x7f\xb8"[i]), QUANTIZE, SCALE_VALUE);
    }
    assert_refused("mxfp8", GIVEN(memory.scales[3] = 0xff), QUANTIZE, SCALE_VALUE);
}

#define assert_call_refused(call, status) assert_refused("mxfp8", NOTHING, call, status)

TEST(flat_arrays) {
    void *wide = memory.wide, *data = memory.data, *words = memory.scales;
    assert_call_refused(mxcvt_convert(data, MXCVT_E8M0, wide, MXCVT_F32, 8, NULL), CONVERT_TYPE);
    assert_call_refused(mxcvt_convert(wide, MXCVT_F32, data, MXCVT_INT8, 8, NULL), CONVERT_TYPE);
    assert_call_refused(mxcvt_convert(wide, MXCVT_F16, wide, MXCVT_F32, 8, NULL), OVERLAP);
    assert_call_refused(mxcvt_convert(data, MXCVT_E4M3, wide, MXCVT_F32, SIZE_MAX / 2, NULL),
                        TOO_LARGE);
    assert_call_refused(mxcvt_convert(wide, MXCVT_F64, data, MXCVT_E4M3, 8, NULL), CONVERT_TYPE);
    assert_call_refused(mxcvt_convert(data, MXCVT_E4M3, wide, MXCVT_F64, SIZE_MAX / 12, NULL),
                        TOO_LARGE);
    assert_call_refused(mxcvt_pk8_encode(data, MXCVT_E4M3, wide, MXCVT_F64, 8, words, NULL, NULL),
                        WIDE_TYPE);
    assert_call_refused(mxcvt_amax(data, wide, MXCVT_E4M3, 8, NULL), WIDE_TYPE);
    assert_call_refused(mxcvt_amax(data, wide, MXCVT_F32, SIZE_MAX / 2, NULL), TOO_LARGE);
    assert_call_refused(mxcvt_pk8_encode(data, MXCVT_E4M3, wide, MXCVT_F32, 8, NULL, NULL, NULL),
                        NULL_POINTER);
    assert_call_refused(mxcvt_pk8_encode(data, MXCVT_E2M1, wide, MXCVT_F32, 8, words, words, NULL),
                        RANDOM_WORDS);
    assert_call_refused(mxcvt_pk8_encode(data, MXCVT_F16, wide, MXCVT_F32, 8, words, NULL, NULL),
                        ELEMENT_TYPE);
    assert_call_refused(mxcvt_pk8_decode(wide, MXCVT_E5M2, data, MXCVT_E4M3, 8, words, 0, NULL),
                        WIDE_TYPE);
    assert_call_refused(mxcvt_pk8_decode(wide, MXCVT_F32, data, MXCVT_E4M3, 8, words, 4, NULL),
                        SCALE_BYTE);
}

TEST(every_status_has_its_own_text) {
    for (mxcvt_status a = MXCVT_OK; a <= MXCVT_ERROR_SHARED_SCALE; a++) {
        for (mxcvt_status b = a + 1; b <= MXCVT_ERROR_SHARED_SCALE + 1; b++)
            assert_string_not_equal(mxcvt_status_text(a), mxcvt_status_text(b));
    }
    assert_string_equal(mxcvt_status_text(-1), "unknown status");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_pointers),
        cmocka_unit_test(unknown_values),
        cmocka_unit_test(sizes_and_overlaps),
        cmocka_unit_test(impossible_combinations),
        cmocka_unit_test(repacking),
        cmocka_unit_test(scales_are_checked_alike_in_every_fp_mode),
        cmocka_unit_test(unusable_scales),
        cmocka_unit_test(rows_that_the_tensor_lacks),
        cmocka_unit_test(rows_cannot_change_a_scale_that_others_have),
        cmocka_unit_test(flat_arrays),
        cmocka_unit_test(every_status_has_its_own_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
