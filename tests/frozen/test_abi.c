/* What compiled programs rely on. Lines may be added here, and never changed. */
#include "support.h"

#define IN_ORDER(...)                                                                              \
    do {                                                                                           \
        const int values[] = {__VA_ARGS__};                                                        \
        for (size_t i = 0; i < COUNT_OF(values); i++)                                              \
            assert_int_equal(values[i], i);                                                        \
    } while (0)

#define FIELD(type, name, offset, size)                                                            \
    assert_int_equal(offsetof(type, name), offset);                                                \
    assert_int_equal(sizeof(((type *)0)->name), size)

TEST(enum_values) {
    IN_ORDER(MXCVT_OK, MXCVT_ERROR_NULL_POINTER, MXCVT_ERROR_RESERVED, MXCVT_ERROR_FORMAT_NAME,
             MXCVT_ERROR_WIDE_TYPE, MXCVT_ERROR_ELEMENT_TYPE, MXCVT_ERROR_CONVERT_TYPE,
             MXCVT_ERROR_SCALE_TYPE, MXCVT_ERROR_BLOCK_SHAPE, MXCVT_ERROR_PACKING,
             MXCVT_ERROR_SCALE_LAYOUT, MXCVT_ERROR_ROUNDING, MXCVT_ERROR_OVERFLOW_MODE,
             MXCVT_ERROR_SCALE_RULE, MXCVT_ERROR_SCALE_VALUE, MXCVT_ERROR_TENSOR_SCALE,
             MXCVT_ERROR_ISA, MXCVT_ERROR_ISA_ENVIRONMENT, MXCVT_ERROR_ROW_STRIDE,
             MXCVT_ERROR_TOO_LARGE, MXCVT_ERROR_SHORT_BUFFER, MXCVT_ERROR_OVERLAP,
             MXCVT_ERROR_TENSOR_GEOMETRY, MXCVT_ERROR_RANDOM_WORDS, MXCVT_ERROR_SCALE_BYTE);
    IN_ORDER(MXCVT_NONE, MXCVT_F32, MXCVT_F16, MXCVT_BF16, MXCVT_E4M3, MXCVT_E5M2, MXCVT_E4M3FNUZ,
             MXCVT_E5M2FNUZ, MXCVT_E2M3, MXCVT_E3M2, MXCVT_E2M1, MXCVT_INT8, MXCVT_E8M0);
    IN_ORDER(MXCVT_PACK_LOW_FIRST, MXCVT_PACK_HIGH_FIRST, MXCVT_PACK_BYTES, MXCVT_PACK_GGUF);
    IN_ORDER(MXCVT_SCALES_ROW_MAJOR, MXCVT_SCALES_CUBLAS, MXCVT_SCALES_CDNA4);
    IN_ORDER(MXCVT_ROUND_NEAREST, MXCVT_ROUND_ZERO, MXCVT_ROUND_STOCHASTIC);
    IN_ORDER(MXCVT_OVERFLOW_DEFAULT, MXCVT_OVERFLOW_SATURATE, MXCVT_OVERFLOW_NONFINITE);
    IN_ORDER(MXCVT_SCALE_DEFAULT, MXCVT_SCALE_FLOOR, MXCVT_SCALE_CEIL, MXCVT_SCALE_RCEIL,
             MXCVT_SCALE_EVEN, MXCVT_SCALE_AMAX, MXCVT_SCALE_SEARCH, MXCVT_SCALE_GIVEN);
    IN_ORDER(MXCVT_ISA_AUTO, MXCVT_ISA_SCALAR, MXCVT_ISA_PORTABLE, MXCVT_ISA_NEON, MXCVT_ISA_AVX2,
             MXCVT_ISA_AVX512);
    assert_int_equal(MXCVT_ERROR_TENSOR_MISMATCH, 25);
    assert_int_equal(MXCVT_ERROR_CALIBRATION, 26);
    assert_int_equal(MXCVT_ERROR_STATISTICS, 27);
    assert_int_equal(MXCVT_ERROR_VALUE_RANGE, 28);
    assert_int_equal(MXCVT_ERROR_OUT_OF_MEMORY, 29);
    assert_int_equal(MXCVT_ERROR_ROW_RANGE, 30);
    assert_int_equal(MXCVT_ERROR_SHARED_SCALE, 31);
    assert_int_equal(MXCVT_F64, 13);
    assert_int_equal(MXCVT_ISA_AVX512ICL, 6);
    assert_int_equal(MXCVT_SCALE_SEARCH_SUBNORMAL, 8);
    assert_int_equal(MXCVT_WHOLE_AXIS, 0xffffffff);
    assert_true(MXCVT_MAX_RANK >= 128);
}

TEST(struct_layouts) {
    if (sizeof(void *) != 8) {
        print_message("skipped: the layouts are pinned for 64-bit pointers\n");
        skip();
    }
    assert_int_equal(sizeof(mxcvt_format), 48);
    FIELD(mxcvt_format, element, 0, 4);
    FIELD(mxcvt_format, scale, 4, 4);
    FIELD(mxcvt_format, block_rows, 8, 4);
    FIELD(mxcvt_format, block_cols, 12, 4);
    FIELD(mxcvt_format, packing, 16, 4);
    FIELD(mxcvt_format, scale_layout, 20, 4);

    assert_int_equal(sizeof(mxcvt_tensor), 152);
    FIELD(mxcvt_tensor, format, 0, 48);
    FIELD(mxcvt_tensor, rows, 48, 8);
    FIELD(mxcvt_tensor, cols, 56, 8);
    FIELD(mxcvt_tensor, data, 64, 8);
    FIELD(mxcvt_tensor, scales, 72, 8);
    FIELD(mxcvt_tensor, data_size, 80, 8);
    FIELD(mxcvt_tensor, scales_size, 88, 8);
    FIELD(mxcvt_tensor, row_bytes, 96, 8);
    FIELD(mxcvt_tensor, scale_rows, 104, 8);
    FIELD(mxcvt_tensor, scale_cols, 112, 8);
    FIELD(mxcvt_tensor, tensor_scale, 120, 4);

    assert_int_equal(sizeof(mxcvt_options), 104);
    FIELD(mxcvt_options, rounding, 0, 4);
    FIELD(mxcvt_options, overflow, 4, 4);
    FIELD(mxcvt_options, scale_rule, 8, 4);
    FIELD(mxcvt_options, isa, 12, 4);
    FIELD(mxcvt_options, threads, 16, 4);
    FIELD(mxcvt_options, amax, 20, 4);
    FIELD(mxcvt_options, tensor_scale, 24, 4);
    FIELD(mxcvt_options, seed, 32, 8);
    FIELD(mxcvt_options, first_index, 40, 8);
    FIELD(mxcvt_options, row_stride, 48, 8);
    FIELD(mxcvt_options, pool, 56, 8);

    assert_int_equal(sizeof(mxcvt_pool), 32);
    FIELD(mxcvt_pool, parallel_for, 0, 8);
    FIELD(mxcvt_pool, context, 8, 8);

    assert_int_equal(sizeof(mxcvt_rows), 48);
    FIELD(mxcvt_rows, first, 0, 8);
    FIELD(mxcvt_rows, count, 8, 8);
    FIELD(mxcvt_rows, indices, 16, 8);
}

#define SIGNATURE(name, result, ...)                                                               \
    assert_true(_Generic(&mxcvt_##name, result(*)(__VA_ARGS__): true, default: false))
/* It takes options last, and returns a status. */
#define CONVERSION(name, ...) SIGNATURE(name, mxcvt_status, __VA_ARGS__, const mxcvt_options *)
#define IN const void *, mxcvt_type
#define OUT void *, mxcvt_type

TEST(signatures) {
    CONVERSION(amax, float *, IN, size_t);
    CONVERSION(convert, OUT, IN, size_t);
    CONVERSION(dequantize, OUT, const mxcvt_tensor *);
    CONVERSION(dequantize_rows, OUT, const mxcvt_tensor *, const mxcvt_rows *);
    CONVERSION(pk8_decode, OUT, IN, size_t, const uint32_t *, unsigned);
    CONVERSION(pk8_encode, OUT, IN, size_t, const float *, const uint32_t *);
    CONVERSION(quantize, mxcvt_tensor *, IN);
    CONVERSION(quantize_calibrated, mxcvt_tensor *, IN, const mxcvt_calibration *);
    CONVERSION(quantize_rows, const mxcvt_tensor *, const mxcvt_rows *, IN);
    CONVERSION(repack, mxcvt_tensor *, const mxcvt_tensor *);
    CONVERSION(repack_rows, mxcvt_tensor *, const mxcvt_rows *, const mxcvt_tensor *,
               const mxcvt_rows *);
    SIGNATURE(calibration_create, mxcvt_status, mxcvt_calibration **, const mxcvt_format *, size_t,
              const float *, const float *, size_t);
    SIGNATURE(calibration_free, void, mxcvt_calibration *);
    SIGNATURE(cpu_name, const char *, void);
    SIGNATURE(default_isa, mxcvt_isa, void);
    SIGNATURE(format_from_name, mxcvt_status, mxcvt_format *, const char *);
    SIGNATURE(format_name, const char *, size_t);
    SIGNATURE(isa_name, const char *, mxcvt_isa);
    SIGNATURE(isa_supported, int, mxcvt_isa);
    SIGNATURE(status_text, const char *, mxcvt_status);
    SIGNATURE(tensor_init, mxcvt_status, mxcvt_tensor *, const mxcvt_format *, size_t, size_t);
    SIGNATURE(type_name, const char *, mxcvt_type);
    SIGNATURE(version, const char *, void);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(enum_values),
                                       cmocka_unit_test(struct_layouts),
                                       cmocka_unit_test(signatures)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
