/* Describes a call on a tensor as a walk, and finds any scale of the whole tensor first. */
#include "scale_rule.h"
#include "small_input.h"

/* All but the tiling, which a small input does without. `written` is the type that overflow is
 * judged in. */
ALWAYS_INLINE void describe(Walk *walk, const Call *call, const Matrix *m, mxcvt_type written) {
    const mxcvt_format *format = &m->tensor->format;
    walk->call = *call;
    walk->matrix = m;
    walk->pk8 = NULL;
    walk->cols = m->tensor->cols;
    walk->type = m->type;
    walk->wide = m->wide;
    walk->scale = format->scale;
    walk->gguf = format->packing == MXCVT_PACK_GGUF;
    Codec *codec = &walk->setup.codec; /* field by field, as GCC would copy a literal slowly */
    codec->element = &mxcvt_types[format->element];
    codec->stored_bits = m->geometry.stored_bits;
    codec->high_first = format->packing == MXCVT_PACK_HIGH_FIRST;
    codec->saturate = saturates(call->options->overflow, written);
    codec->divide = is_wide(format->scale);
    codec->scaled = format->scale != MXCVT_NONE;
    codec->stream = false;
}

ALWAYS_INLINE void cut_into_tiles(Walk *walk, Plane *wide, Plane *packed, bool small_spans) {
    const Matrix *m = walk->matrix;
    *wide = wide_plane(walk->call.kernels, m->wide_buffer.start, m->type, m->stride);
    *packed = (Plane){m->tensor->data,
                      m->tensor->row_bytes,
                      m->geometry.stored_bits,
                      {m->rows.map.first, m->rows.map.indices},
                      NULL};
    mxcvt_plan_tiles(&walk->tiling, &m->geometry, m->rows.count, walk->cols, m->stride, m->type,
                     small_spans);
}

/* ---- Scales of the whole tensor ---- */

static uint32_t find_amax(const Walk *walk) {
    const float given = walk->call.options->amax;
    return is_positive_finite(given) ? bits_of(given) : matrix_amax(&walk->call, walk->matrix);
}

/* For the one block of a matrix, or those of rows that have no elements. Returns the factor. */
static float scale_untiled_blocks(const Walk *walk) {
    const Geometry *g = &walk->matrix->geometry;
    const size_t blocks = g->blocks_down * g->blocks_across;
    uint8_t scales[RUN_MULTIPLE * sizeof(float)];
    float factors[RUN_MULTIPLE];
    if (blocks == 0)
        return 1;
    if (walk->scale_rule == MXCVT_SCALE_GIVEN) {
        mxcvt_load_scales(walk->matrix, 0, 1, scales);
        given_factors(walk, factors, scales, 1);
        return factors[0];
    }
    const uint32_t maxima[SLACK / 4] = {is_one_block(g) ? find_amax(walk) : 0};
    scales_kernel(walk)(scales, factors, maxima, 1, &walk->setup.rule);
    for (size_t block = 0; block < blocks; block++)
        mxcvt_store_scales(walk->matrix, block, 1, scales);
    return factors[0];
}

/* Returns the tensor scale. */
ALWAYS_INLINE float scale_whole_tensor(Walk *walk) {
    const Matrix *m = walk->matrix;
    const bool computed = walk->scale_rule != MXCVT_SCALE_GIVEN;
    walk->shared_factor = 1;
    if (computed && !has_row_major_scales(m))
        mxcvt_zero_scale_padding(m);
    if (computed && walk->scale == MXCVT_E4M3 &&
        !is_positive_finite(walk->call.options->tensor_scale)) {
        const uint32_t amax = find_amax(walk);
        const float tensor_scale = derive_tensor_scale(amax, walk->scale_rule);
        /* Zeros get the same codes under any tensor scale, and their own is not a safe one. */
        walk->setup.rule.tensor_scale = amax == 0 ? 1 : tensor_scale;
        return tensor_scale;
    }
    if (walk->scale != MXCVT_NONE && (is_one_block(&m->geometry) || walk->cols == 0))
        walk->shared_factor = scale_untiled_blocks(walk);
    return walk->setup.rule.tensor_scale;
}

/* ---- The two directions ---- */

float mxcvt_encode_matrix(const Call *call, const Matrix *m) {
    const mxcvt_options *options = call->options;
    Walk walk;
    describe(&walk, call, m, m->tensor->format.element);
    walk.scale_rule = options->scale_rule;
    walk.setup.rule = make_scale_rule(m->tensor, options);
    walk.setup.lookahead = NEXT_RUN;
    walk.encode = kernels_for(call->kernels, m->wide)->encode[options->rounding];
    const float tensor_scale = scale_whole_tensor(&walk);
    if (encode_small_input(&walk))
        return tensor_scale;

    cut_into_tiles(&walk, &walk.src, &walk.dst, options->rounding == MXCVT_ROUND_STOCHASTIC);
    walk.threads = threads_for_writing(call, &m->rows);
    mxcvt_encode_walk(&walk);
    return tensor_scale;
}

void mxcvt_decode_matrix(const Call *call, const Matrix *m) {
    Walk walk;
    describe(&walk, call, m, m->wide);
    if (decode_small_input(&walk))
        return;
    cut_into_tiles(&walk, &walk.dst, &walk.src, false);
    walk.threads = threads_of(call);
    walk.setup.rule.tensor_scale = m->tensor->tensor_scale;
    mxcvt_decode_walk(&walk);
}
