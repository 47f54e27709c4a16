#include "small_input.h"

#include "layout.h"
#include "scale_rule.h"
#include "system/fp_mode.h"
#include "walk.h"

enum { MAX_FEW = 8 };

/* The number of blocks, if they are few and whole, and lie in order in all three arrays. */
static size_t count_few(const Matrix *m) {
    const mxcvt_tensor *t = m->tensor;
    const bool plain = t->format.scale == MXCVT_E8M0 && t->format.element != MXCVT_INT8 &&
                       t->format.packing != MXCVT_PACK_GGUF &&
                       t->format.scale_layout == MXCVT_SCALES_ROW_MAJOR &&
                       m->geometry.block_rows == 1 && m->geometry.block_cols == MX_BLOCK &&
                       t->cols % MX_BLOCK == 0 && m->stride == t->cols && !m->geometry.scattered &&
                       m->type == m->wide;
    const size_t blocks = m->rows.count * m->geometry.blocks_across;
    return plain && blocks <= MAX_FEW ? blocks : 0;
}

static uint8_t *first_codes(const Matrix *m) {
    return (uint8_t *)m->tensor->data + m->rows.map.first * m->tensor->row_bytes;
}

ALWAYS_INLINE bool encode_few(const Call *call, void *dst, uint8_t *stored, const void *src,
                              mxcvt_type wide, size_t blocks, const Codec *codec) {
    FewShortcut *quantize = kernels_for(call->kernels, wide)->encode_small;
    if (!quantize || call->options->rounding != MXCVT_ROUND_NEAREST || !codec->saturate)
        return false;
    const uint32_t carry = mxcvt_e8m0_carry(call->options->scale_rule, codec->element);
    const FpMode saved = enter_fp_mode();
    const bool done = quantize(dst, stored, src, blocks, codec, carry);
    leave_fp_mode(saved);
    return done;
}

bool mxcvt_quantize_few(const Call *call, const Matrix *m) {
    const mxcvt_tensor *t = m->tensor;
    const size_t blocks = count_few(m);
    if (!blocks || call->options->scale_rule > MXCVT_SCALE_EVEN)
        return false;
    const Codec codec = make_codec(call, m, t->format.element, MX_BLOCK_SHIFT);
    return encode_few(call, first_codes(m), scale_address(m, 0), m->wide_buffer.start, m->wide,
                      blocks, &codec);
}

bool mxcvt_cast_few(const Call *call, void *dst, const void *src, mxcvt_type from, size_t count,
                    const Codec *codec) {
    uint8_t unused[MAX_FEW];
    return count % MX_BLOCK == 0 && count / MX_BLOCK <= MAX_FEW &&
           encode_few(call, dst, unused, src, from, count / MX_BLOCK, codec);
}

bool mxcvt_dequantize_few(const Call *call, const Matrix *m) {
    const size_t blocks = count_few(m);
    if (!blocks)
        return false;
    const uint8_t *codes = scale_address(m, 0);
    float factors[MAX_FEW + SLACK / 4] = {0};
    for (size_t b = 0; b < blocks; b++)
        factors[b] = float_of(codes[b] == 255 ? F32_NAN : MAX(codes[b] << 23, F32_MIN_NORMAL / 2));
    const Codec codec = make_codec(call, m, m->wide, MX_BLOCK_SHIFT);
    const FpMode saved = enter_fp_mode();
    kernels_for(call->kernels, m->wide)
        ->decode((uint8_t *)m->wide_buffer.start, first_codes(m), blocks * MX_BLOCK, factors,
                 &codec);
    leave_fp_mode(saved);
    return true;
}
