#include "compare.h"

#include <stdio.h>

#include "hostile.h"
#include "oracle.h"

static char description[300];

static void describe(const char *call, const mxcvt_tensor *t, mxcvt_type other,
                     const mxcvt_options *o) {
    snprintf(description, sizeof description,
             "%s on %s: %s and %s, %zu x %zu, scale %s, block %u x %u, packing %d, layout %d, "
             "rounding %d, overflow %d, rule %d, stride %zu",
             call, mxcvt_isa_name(o->isa), mxcvt_type_name(t->format.element),
             mxcvt_type_name(other), t->rows, t->cols, mxcvt_type_name(t->format.scale),
             t->format.block_rows, t->format.block_cols, t->format.packing, t->format.scale_layout,
             o->rounding, o->overflow, o->scale_rule, o->row_stride);
}

static void assert_same(const char *what, const void *actual, const void *expected, size_t size) {
    if (memcmp(actual, expected, size) == 0)
        return;
    const uint8_t *a = actual, *e = expected;
    size_t i = 0;
    while (a[i] == e[i])
        i++;
    fail_msg("%s: byte %zu of the %s is %02x, not %02x", description, i, what, a[i], e[i]);
}

static void assert_same_tensor(const mxcvt_tensor *actual, const mxcvt_tensor *expected) {
    assert_same("tensor scale", &actual->tensor_scale, &expected->tensor_scale, sizeof(float));
    assert_same("scales", actual->scales, expected->scales, expected->scales_size);
    assert_same("data", actual->data, expected->data, expected->data_size);
}

#define CALL_IN_HOSTILE_MODE(call)                                                                 \
    do {                                                                                           \
        enter_hostile_fp_mode();                                                                   \
        const mxcvt_status status = (call);                                                        \
        leave_hostile_fp_mode();                                                                   \
        if (status != MXCVT_OK)                                                                    \
            fail_msg("%s: %s", description, mxcvt_status_text(status));                            \
        assert_canaries();                                                                         \
    } while (0)

static size_t wide_bytes(const mxcvt_tensor *t, mxcvt_type wide, const mxcvt_options *options) {
    const size_t stride = options->row_stride ? options->row_stride : t->cols;
    return t->rows && t->cols ? ((t->rows - 1) * stride + t->cols) * oracle_bits(wide) / 8 : 0;
}

static mxcvt_tensor guarded_tensor(const mxcvt_tensor *tensor) {
    mxcvt_tensor copy = *tensor;
    copy.data = guarded_copy(1, tensor->data, tensor->data_size);
    copy.scales = guarded_copy(2, tensor->scales, tensor->scales_size);
    return copy;
}

void compare_quantize(mxcvt_tensor *tensor, const void *src, mxcvt_type wide,
                      mxcvt_options options) {
    mxcvt_tensor before = new_tensor(tensor->format, tensor->rows, tensor->cols);
    memcpy(before.scales, tensor->scales, tensor->scales_size);
    before.tensor_scale = tensor->tensor_scale;
    oracle_quantize(tensor, src, wide, &options);

    FOR_EACH_TIER (isa) {
        options.isa = isa;
        describe("quantize", tensor, wide, &options);
        const void *input = guarded_copy(0, src, wide_bytes(tensor, wide, &options));
        mxcvt_tensor actual = guarded_tensor(&before);
        CALL_IN_HOSTILE_MODE(mxcvt_quantize(&actual, input, wide, &options));
        assert_same_tensor(&actual, tensor);
    }
    free_tensor(&before);
}

void compare_dequantize(const mxcvt_tensor *tensor, mxcvt_type wide, mxcvt_options options) {
    const size_t size = wide_bytes(tensor, wide, &options);
    uint8_t *before = memset(malloc(2 * size + 1), 0x5a, 2 * size), *expected = before + size;
    oracle_dequantize(expected, wide, tensor, &options);

    FOR_EACH_TIER (isa) {
        options.isa = isa;
        describe("dequantize", tensor, wide, &options);
        void *actual = guarded_copy(0, before, size);
        const mxcvt_tensor input = guarded_tensor(tensor);
        CALL_IN_HOSTILE_MODE(mxcvt_dequantize(actual, wide, &input, &options));
        assert_same("output", actual, expected, size);
    }
    free(before);
}

void compare_repack(mxcvt_format format, const mxcvt_tensor *src, mxcvt_options options) {
    mxcvt_tensor expected = new_tensor(format, src->rows, src->cols), input = *src;
    mxcvt_tensor actual = guarded_tensor(&expected);
    input.data = guarded_copy(0, src->data, src->data_size);
    oracle_repack(&expected, src);
    describe("repack", &actual, src->format.element, &options);
    CALL_IN_HOSTILE_MODE(mxcvt_repack(&actual, &input, &options));
    assert_same_tensor(&actual, &expected);
    free_tensor(&expected);
}

void compare_quantize_rows(mxcvt_tensor *tensor, const mxcvt_rows *rows, const void *src,
                           mxcvt_type wide, const mxcvt_tensor *whole, mxcvt_options options) {
    const mxcvt_tensor part = {.rows = rows->count, .cols = tensor->cols};
    mxcvt_tensor before = copy_of(tensor);
    for (size_t i = 0; i < rows->count; i++)
        oracle_copy_row(tensor, nth_row(rows, i), whole, nth_row(rows, i));

    FOR_EACH_TIER (isa) {
        options.isa = isa;
        describe("quantize_rows", tensor, wide, &options);
        const void *input = guarded_copy(0, src, wide_bytes(&part, wide, &options));
        const mxcvt_tensor actual = guarded_tensor(&before);
        CALL_IN_HOSTILE_MODE(mxcvt_quantize_rows(&actual, rows, input, wide, &options));
        assert_same_tensor(&actual, tensor);
    }
    free_tensor(&before);
}

void compare_dequantize_rows(const mxcvt_tensor *tensor, const mxcvt_rows *rows, mxcvt_type wide,
                             mxcvt_options options) {
    const mxcvt_tensor part = {.rows = rows->count, .cols = tensor->cols};
    const size_t size = wide_bytes(&part, wide, &options), item = oracle_bits(wide) / 8;
    const size_t row_bytes = tensor->cols * item,
                 pitch = options.row_stride ? options.row_stride * item : row_bytes;
    uint8_t *before = memset(malloc(2 * size + 1), 0x5a, 2 * size), *expected = before + size;
    uint8_t *whole = malloc(tensor->rows * row_bytes + 1);
    oracle_dequantize(whole, wide, tensor, &(mxcvt_options){.overflow = options.overflow});
    for (size_t i = 0; i < rows->count && row_bytes > 0; i++)
        memcpy(expected + i * pitch, whole + nth_row(rows, i) * row_bytes, row_bytes);

    FOR_EACH_TIER (isa) {
        options.isa = isa;
        describe("dequantize_rows", tensor, wide, &options);
        void *actual = guarded_copy(0, before, size);
        const mxcvt_tensor input = guarded_tensor(tensor);
        CALL_IN_HOSTILE_MODE(mxcvt_dequantize_rows(actual, wide, &input, rows, &options));
        assert_same("output", actual, expected, size);
    }
    free(before);
    free(whole);
}

void compare_repack_rows(mxcvt_tensor *dst, const mxcvt_rows *dst_rows, const mxcvt_tensor *src,
                         const mxcvt_rows *src_rows) {
    mxcvt_tensor actual = guarded_tensor(dst), input = *src;
    input.data = guarded_copy(0, src->data, src->data_size);
    for (size_t i = 0; i < dst_rows->count; i++)
        oracle_copy_row(dst, nth_row(dst_rows, i), src, nth_row(src_rows, i));
    describe("repack_rows", &actual, src->format.element, &(mxcvt_options){0});
    CALL_IN_HOSTILE_MODE(mxcvt_repack_rows(&actual, dst_rows, &input, src_rows, NULL));
    assert_same_tensor(&actual, dst);
}

void compare_convert(mxcvt_type to, const void *src, mxcvt_type from, size_t count,
                     mxcvt_options options) {
    const size_t size = (count * oracle_bits(to) + 7) / 8;
    uint8_t *before = memset(malloc(2 * size + 1), 0xff, 2 * size), *expected = before + size;
    oracle_convert(expected, to, src, from, count, &options);

    FOR_EACH_TIER (isa) {
        options.isa = isa;
        describe("convert", &(mxcvt_tensor){.format.element = from, .rows = 1, .cols = count}, to,
                 &options);
        void *actual = guarded_copy(0, before, size);
        const void *input = guarded_copy(1, src, (count * oracle_bits(from) + 7) / 8);
        CALL_IN_HOSTILE_MODE(mxcvt_convert(actual, to, input, from, count, &options));
        assert_same("output", actual, expected, size);
    }
    free(before);
}
