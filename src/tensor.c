/* The calls on tensors, whole or by rows: quantize, dequantize and repack. */
#include "check.h"

ALWAYS_INLINE mxcvt_status check_quantize(Call *call, Matrix *m, const mxcvt_tensor *dst,
                                          const mxcvt_rows *rows, const void *src,
                                          mxcvt_type src_type, const mxcvt_options *options) {
    TRY(mxcvt_check_options(call, options));
    TRY(mxcvt_check_matrix(m, dst, rows, src, src_type, call->options->row_stride));
    const Buffer buffers[] = {m->data_buffer, m->scales_buffer, m->wide_buffer, m->index_buffer};
    TRY(check_buffers(buffers, COUNT_OF(buffers), 2));
    return mxcvt_check_scale_rule(m, call->options);
}

mxcvt_status mxcvt_quantize(mxcvt_tensor *dst, const void *src, mxcvt_type src_type,
                            const mxcvt_options *options) {
    Call call;
    Matrix m;
    TRY(check_quantize(&call, &m, dst, NULL, src, src_type, options));
    IN_DEFAULT_FP_MODE(dst->tensor_scale = mxcvt_encode_matrix(&call, &m));
    return MXCVT_OK;
}

mxcvt_status mxcvt_quantize_rows(const mxcvt_tensor *dst, const mxcvt_rows *rows, const void *src,
                                 mxcvt_type src_type, const mxcvt_options *options) {
    Call call;
    Matrix m;
    mxcvt_options keeping;
    TRY(check_quantize(&call, &m, dst, rows, src, src_type, options));
    TRY(mxcvt_keep_shared_scales(&keeping, &call, &m));
    call.options = &keeping;
    IN_DEFAULT_FP_MODE(mxcvt_encode_matrix(&call, &m));
    return MXCVT_OK;
}

mxcvt_status mxcvt_dequantize_rows(void *dst, mxcvt_type dst_type, const mxcvt_tensor *src,
                                   const mxcvt_rows *rows, const mxcvt_options *options) {
    Call call;
    Matrix m;
    TRY(mxcvt_check_options(&call, options));
    TRY(mxcvt_check_matrix(&m, src, rows, dst, dst_type, call.options->row_stride));
    if (!is_wide(dst_type))
        return MXCVT_ERROR_WIDE_TYPE;
    const Buffer buffers[] = {m.wide_buffer, m.data_buffer, m.scales_buffer, m.index_buffer};
    TRY(check_buffers(buffers, COUNT_OF(buffers), 1));
    IN_DEFAULT_FP_MODE(mxcvt_decode_matrix(&call, &m));
    return MXCVT_OK;
}

mxcvt_status mxcvt_dequantize(void *dst, mxcvt_type dst_type, const mxcvt_tensor *src,
                              const mxcvt_options *options) {
    return mxcvt_dequantize_rows(dst, dst_type, src, NULL, options);
}

/* Gives the two the same grid of blocks, if they hold the same. */
static mxcvt_status match_blocks(const Matrix *to, Matrix *from) {
    const mxcvt_tensor *x = to->tensor, *y = from->tensor;
    if (to->rows.cuts_blocks)
        return MXCVT_ERROR_SHARED_SCALE;
    if (to->rows.shift == 0 && from->rows.shift > 0)
        take_rows_singly(from);
    const bool same = to->rows.count == from->rows.count && x->cols == y->cols &&
                      x->format.element == y->format.element &&
                      x->format.scale == y->format.scale &&
                      to->geometry.block_rows == from->geometry.block_rows &&
                      to->geometry.block_cols == from->geometry.block_cols;
    return same ? MXCVT_OK : MXCVT_ERROR_TENSOR_MISMATCH;
}

mxcvt_status mxcvt_repack_rows(mxcvt_tensor *dst, const mxcvt_rows *dst_rows,
                               const mxcvt_tensor *src, const mxcvt_rows *src_rows,
                               const mxcvt_options *options) {
    Call call;
    Matrix to, from;
    TRY(mxcvt_check_options(&call, options));
    TRY(mxcvt_check_tensor(&to, dst, dst_rows));
    TRY(mxcvt_check_tensor(&from, src, src_rows));
    TRY(match_blocks(&to, &from));
    const Buffer buffers[] = {to.data_buffer,     to.scales_buffer, from.data_buffer,
                              from.scales_buffer, to.index_buffer,  from.index_buffer};
    TRY(check_buffers(buffers, COUNT_OF(buffers), 2));
    if (dst_rows && !mxcvt_same_whole_scale(&to, src))
        return MXCVT_ERROR_SHARED_SCALE;

    const bool keeps_lone_scale = dst_rows && is_one_block(&to.geometry);
    mxcvt_move_codes(&call, &to, &from, dst->format.scale != MXCVT_NONE && !keeps_lone_scale);
    if (!dst_rows)
        dst->tensor_scale = src->tensor_scale;
    return MXCVT_OK;
}

mxcvt_status mxcvt_repack(mxcvt_tensor *dst, const mxcvt_tensor *src,
                          const mxcvt_options *options) {
    return mxcvt_repack_rows(dst, NULL, src, NULL, options);
}
