/* mxcvt_dequantize: for each tile, read the scales and decode. */
#include "cpu.h"
#include "layout.h"
#include "matrix.h"
#include "palette.h"
#include "run.h"

typedef struct Scratch {
    _Alignas(64) uint8_t wide[MAX_STAGED * sizeof(float)];
    Painter painter;
    uint8_t codes[MAX_STAGED];
    uint8_t stored[MAX_TILE_BLOCKS * sizeof(float)];
    float factors[MAX_TILE_BLOCKS + SLACK];
    size_t blocks;    /* in `stored` */
    bool has_factors; /* which painting may not need */
} Scratch;

static void find_factors(const MatrixWalk *walk, Scratch *s) {
    const mxcvt_tensor *tensor = walk->matrix.tensor;
    mxcvt_scale_values(s->factors, walk->call.kernels, s->stored, round_up(s->blocks, RUN_STEP),
                       tensor->format.scale, tensor->tensor_scale);
    s->has_factors = true;
}

static void load_scales(const MatrixWalk *walk, Scratch *s, size_t first, size_t blocks) {
    const mxcvt_tensor *tensor = walk->matrix.tensor;
    mxcvt_load_scales(&walk->matrix, first, blocks, s->stored);
    s->blocks = blocks;
    s->has_factors = false;
    if (is_wide(tensor->format.scale)) {
        find_factors(walk, s);
        mxcvt_paint_by_factors(&s->painter, s->factors, blocks);
    } else {
        mxcvt_paint_by_codes(&s->painter, s->stored, blocks, tensor->format.scale,
                             tensor->tensor_scale);
    }
}

/* A palette for one block must serve many elements. */
static void plan_painting(const MatrixWalk *walk, Scratch *s) {
    const Tiling *t = &walk->tiling;
    mxcvt_plan_painting(&s->painter, walk->call.kernels, walk->matrix.wide, &walk->codec,
                        walk->codec.divide && !has_large_blocks(t) ? 0 : t->rows * t->cols);
}

static const uint8_t *read_codes(const MatrixWalk *walk, Scratch *s, const Tile *tile,
                                 const Span *span) {
    if (!walk->gguf)
        return read_span(s->codes, &walk->data, span);
    if (span->staged)
        memset(s->codes, 0, span->count);
    mxcvt_load_gguf(&walk->matrix, tile->first_block + span->block, gguf_blocks(span), s->codes);
    return s->codes;
}

static void decode_span(const MatrixWalk *walk, Scratch *s, const Tile *tile, const Span *span,
                        const Codec *codec) {
    const WideKernels *kernels = kernels_for(walk->call.kernels, walk->matrix.wide);
    const uint8_t *src = read_codes(walk, s, tile, span);
    uint8_t *dst = begin_write(s->wide, &walk->wide, span);
    if (!paint_run(&s->painter, dst, src, span->count, span->block, codec)) {
        if (!s->has_factors)
            find_factors(walk, s);
        kernels->decode(dst, src, span->count, s->factors + span->block, codec);
    }
    end_write(s->wide, &walk->wide, span);
}

static void dequantize_tiles(void *argument, size_t first, size_t end) {
    const MatrixWalk *walk = argument;
    const bool stream = should_stream(&walk->tiling, &walk->wide);
    Codec codec = walk->codec;
    Scratch s;
    plan_painting(walk, &s);
    s.factors[0] = 1;
    s.blocks = 1;
    s.has_factors = true;
    if (!codec.scaled)
        mxcvt_paint_by_factors(&s.painter, s.factors, 1);
    else if (is_one_block(&walk->matrix.geometry))
        load_scales(walk, &s, 0, 1);

    FOR_EACH_TILE (tile, &walk->tiling, first, end) {
        if (tile.blocks > 0)
            load_scales(walk, &s, tile.first_block, tile.blocks);
        if (walk->tiling.parts > 1)
            mxcvt_spread_to_parts(&walk->tiling, &tile, s.factors);
        FOR_EACH_SPAN (span, &walk->tiling, &tile) {
            codec.stream = stream && !span.staged;
            decode_span(walk, &s, &tile, &span, &codec);
        }
    }
    if (stream)
        end_streaming();
}

mxcvt_status mxcvt_dequantize(void *dst, mxcvt_type dst_type, const mxcvt_tensor *src,
                              const mxcvt_options *options) {
    MatrixWalk walk;
    Matrix *m = &walk.matrix;
    TRY(mxcvt_check_options(&walk.call, options));
    options = walk.call.options;
    TRY(mxcvt_check_matrix(m, src, dst, dst_type, options->row_stride));
    const Buffer buffers[] = {m->wide_buffer, m->data_buffer, m->scales_buffer};
    TRY(mxcvt_check_buffers(buffers, COUNT_OF(buffers), 1));

    plan_walk(&walk, dst_type, false);
    mxcvt_run(dequantize_tiles, &walk, walk.tiling.tiles, src->rows * src->cols, options->threads);
    return MXCVT_OK;
}
