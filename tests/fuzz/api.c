/* Calls the library with arguments and data from the fuzzer, on buffers of exactly the stated size.
 * Every tier must give scalar's status and bytes, and a refusal must write nothing. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "mxcvt.h"

enum { MAX_ELEMENTS = 20000, INDICES = 4, BUFFERS };

typedef struct Arguments {
    uint8_t function, element, scale, block_rows, block_cols, packing, layout, wide, other;
    uint8_t rounding, overflow, rule, spare_stride, flaw, rows, first_row, row_count;
    uint16_t cols;
    float amax, tensor_scale, stored_tensor_scale;
    uint64_t first_index;
} Arguments;

typedef struct Outcome {
    mxcvt_status status;
    float result;
    uint8_t *buffers[BUFFERS];
    size_t sizes[BUFFERS];
} Outcome;

static const uint8_t *content;
static size_t content_size;

static void require(bool condition) {
    if (!condition)
        abort();
}

static uint8_t initial_byte(size_t buffer, size_t i) {
    return content[(i + 61 * buffer) % content_size];
}

static void *make_buffer(Outcome *out, size_t index, size_t size) {
    out->sizes[index] = size;
    out->buffers[index] = size ? malloc(size) : NULL;
    for (size_t i = 0; i < size; i++)
        out->buffers[index][i] = initial_byte(index, i);
    return out->buffers[index];
}

static size_t bytes_of(mxcvt_type type, size_t count) {
    static const size_t bits[16] = {0, 32, 16, 16, 8, 8, 8, 8, 6, 6, 4, 8, 8, 64};
    return (count * bits[type] + 7) / 8;
}

static mxcvt_type source_of(const Arguments *a) {
    return a->wide % 6 == 5 ? MXCVT_F64 : a->wide % 6;
}

/* A band or indices, now and then outside the tensor; or NULL. */
static const mxcvt_rows *pick_rows(mxcvt_rows *picked, const Arguments *a, size_t rows,
                                   Outcome *out) {
    if (a->first_row % 4 < 2)
        return NULL;
    const size_t first = a->first_row / 4 % (rows + 1), room = rows - first + (a->flaw == 7);
    *picked = (mxcvt_rows){first, .count = a->row_count % (room + 1)};
    if (a->first_row % 2) {
        int64_t *indices = make_buffer(out, INDICES, picked->count * sizeof *indices);
        for (size_t i = 0; i < picked->count; i++)
            indices[i] = (int64_t)(initial_byte(INDICES, i) % room);
        picked->indices = indices;
    }
    return picked;
}

static mxcvt_status repack_into(mxcvt_tensor *dst, const mxcvt_rows *rows, const Arguments *a,
                                const mxcvt_options *options, Outcome *out) {
    mxcvt_format format = dst->format;
    format.packing = a->other % 4;
    format.scale_layout = a->other / 4 % 3;
    mxcvt_tensor src;
    const mxcvt_status status = mxcvt_tensor_init(&src, &format, dst->rows, dst->cols);
    if (status != MXCVT_OK)
        return status;
    src.data = make_buffer(out, 2, src.data_size);
    src.scales = make_buffer(out, 3, src.scales_size);
    return mxcvt_repack_rows(dst, a->spare_stride % 2 ? rows : NULL, &src, rows, options);
}

/* The statistics are the fuzzer's bytes too, mostly tamed so that they are accepted. */
static mxcvt_status round_calibrated(mxcvt_tensor *dst, const void *src, const Arguments *a,
                                     const mxcvt_options *options) {
    const size_t cols = dst->cols, rank = a->other % 10, count = cols * (1 + rank);
    float *squares = calloc(count + 1, sizeof *squares), *factors = squares + cols;
    for (size_t i = 0; i < count * sizeof *squares; i++)
        ((uint8_t *)squares)[i] =
            initial_byte(BUFFERS, i) & (i % 4 == 3 && a->flaw != 6 ? 0x3f : 0xff);
    for (size_t i = 0; a->flaw != 6 && i < cols * rank; i++)
        squares[i / rank] += factors[i] * factors[i];
    mxcvt_calibration *calibration = NULL;
    mxcvt_status status =
        mxcvt_calibration_create(&calibration, &dst->format, cols, squares, factors, rank);
    if (status == MXCVT_OK)
        status = mxcvt_quantize_calibrated(dst, src, source_of(a), calibration, options);
    mxcvt_calibration_free(calibration);
    free(squares);
    return status;
}

static mxcvt_status call_on_tensor(const Arguments *a, mxcvt_options *options, Outcome *out) {
    static const uint32_t sides[] = {0, 1, 8, 16, 32, 64, 128, 256, MXCVT_WHOLE_AXIS, 3};
    const mxcvt_format format = {a->element % 14,
                                 a->scale % 14,
                                 sides[a->block_rows % 10],
                                 sides[a->block_cols % 10],
                                 a->packing % 5,
                                 a->layout % 4,
                                 {a->flaw == 1}};
    const size_t cols = a->cols % MAX_ELEMENTS, rows = a->rows % (MAX_ELEMENTS / (cols + 1) + 1);
    const mxcvt_type wide = source_of(a);
    mxcvt_tensor t;
    const mxcvt_status status =
        mxcvt_tensor_init(&t, &format, a->flaw == 2 ? a->first_index : rows,
                          a->flaw == 2 ? ~a->first_index >> a->rows % 64 : cols);
    if (status != MXCVT_OK || a->flaw == 2)
        return status;

    options->row_stride = a->spare_stride ? cols + a->spare_stride % 40 : 0;
    t.data_size -= a->flaw == 3 && t.data_size;
    t.scales_size -= a->flaw == 4 && t.scales_size;
    t.data = make_buffer(out, 0, t.data_size);
    t.scales = make_buffer(out, 1, t.scales_size);
    t.tensor_scale = a->stored_tensor_scale;
    mxcvt_rows storage;
    const bool calibrated = a->function >= 160 && a->function < 176;
    const mxcvt_rows *picked = calibrated ? NULL : pick_rows(&storage, a, rows, out);
    if (a->function >= 176)
        return repack_into(&t, picked, a, options, out);
    const size_t count = picked ? picked->count : rows;
    const size_t stride = options->row_stride ? options->row_stride : cols;
    void *values =
        make_buffer(out, 2, count && cols ? bytes_of(wide, (count - 1) * stride + cols) : 0);
    const mxcvt_status result = calibrated ? round_calibrated(&t, values, a, options)
                                : a->function % 2
                                    ? mxcvt_dequantize_rows(values, wide, &t, picked, options)
                                : picked ? mxcvt_quantize_rows(&t, picked, values, wide, options)
                                         : mxcvt_quantize(&t, values, wide, options);
    out->result = t.tensor_scale;
    return result;
}

static mxcvt_status call_on_array(const Arguments *a, const mxcvt_options *options, Outcome *out) {
    const size_t count = a->cols % MAX_ELEMENTS, words = (count + 7) / 8 * 4;
    const mxcvt_type to = a->element % 15, from = a->other % 15;
    void *dst = make_buffer(out, 0, bytes_of(to, count)),
         *src = make_buffer(out, 1, bytes_of(from, count));
    void *scales = make_buffer(out, 2, words),
         *random = make_buffer(out, 3, a->packing % 2 ? words : 0);
    switch (a->function % 4) {
    case 0: return mxcvt_convert(dst, to, src, from, count, options);
    case 1: return mxcvt_amax(&out->result, src, from, count, options);
    case 2: return mxcvt_pk8_encode(dst, to, src, from, count, scales, random, options);
    default: return mxcvt_pk8_decode(dst, to, src, from, count, scales, a->layout % 5, options);
    }
}

static Outcome call(const Arguments *a, mxcvt_isa isa) {
    mxcvt_options options = {a->rounding % 4,
                             a->overflow % 4,
                             a->rule % 10,
                             isa,
                             .amax = a->amax,
                             .tensor_scale = a->tensor_scale,
                             .seed = a->flaw,
                             .first_index = a->first_index,
                             .reserved[4] = a->flaw == 5};
    Outcome out = {0};
    out.status =
        a->function < 192 ? call_on_tensor(a, &options, &out) : call_on_array(a, &options, &out);
    for (size_t b = 0; out.status != MXCVT_OK && b < INDICES; b++) {
        for (size_t i = 0; i < out.sizes[b]; i++)
            require(out.buffers[b][i] == initial_byte(b, i));
    }
    return out;
}

static bool same_bytes(const void *a, const void *b, size_t size) {
    return size == 0 || memcmp(a, b, size) == 0;
}

static void discard(Outcome *out) {
    for (size_t b = 0; b < BUFFERS; b++)
        free(out->buffers[b]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arguments arguments;
    if (size <= sizeof arguments)
        return 0;
    memcpy(&arguments, data, sizeof arguments);
    content = data + sizeof arguments;
    content_size = size - sizeof arguments;

    Outcome expected = call(&arguments, MXCVT_ISA_SCALAR);
    for (mxcvt_isa isa = MXCVT_ISA_SCALAR + 1; mxcvt_isa_name(isa); isa++) {
        if (!mxcvt_isa_supported(isa))
            continue;
        Outcome found = call(&arguments, isa);
        require(found.status == expected.status &&
                same_bytes(&found.result, &expected.result, sizeof(float)));
        for (size_t b = 0; b < BUFFERS; b++)
            require(same_bytes(found.buffers[b], expected.buffers[b], expected.sizes[b]));
        discard(&found);
    }
    discard(&expected);
    return 0;
}
