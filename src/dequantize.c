/* mxcvt_dequantize: for each tile, read the scales and decode. */
#include "cpu.h"
#include "layout.h"
#include "matrix.h"
#include "palette.h"
#include "run.h"

typedef struct Scratch {
    _Alignas(64) uint8_t wide[MAX_STAGED * sizeof(float)];
    ScalePalettes palettes;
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

/* Gives each block a palette of its own, and its number as a code. */
static void number_palettes(const MatrixWalk *walk, Scratch *s) {
    mxcvt_make_palettes(s->palettes.by_code, walk->call.kernels, walk->matrix.wide, s->factors,
                        s->blocks, &walk->codec);
    for (size_t b = 0; b < s->blocks; b++)
        s->stored[b] = (uint8_t)b;
}

static void load_scales(const MatrixWalk *walk, Scratch *s, size_t first, size_t blocks,
                        bool paints) {
    const mxcvt_tensor *tensor = walk->matrix.tensor;
    mxcvt_load_scales(&walk->matrix, first, blocks, s->stored);
    s->blocks = blocks;
    s->has_factors = false;
    if (!paints || is_wide(tensor->format.scale))
        find_factors(walk, s);
    if (paints && is_wide(tensor->format.scale))
        number_palettes(walk, s);
    else if (paints)
        mxcvt_need_palettes(
            &s->palettes, walk->call.kernels, walk->matrix.wide, s->stored,
            round_up(blocks, ((walk->tiling.grain - 1) >> walk->tiling.block_shift) + 1),
            tensor->format.scale, tensor->tensor_scale, &walk->codec);
}

/* A palette for one block must serve many elements. */
static bool should_paint(const MatrixWalk *walk) {
    const Tiling *t = &walk->tiling;
    return mxcvt_can_paint(walk->call.kernels, walk->matrix.wide, &walk->codec,
                           t->rows * t->cols) &&
           (!walk->codec.divide || has_large_blocks(t));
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
                        const Codec *codec, bool paints) {
    const WideKernels *kernels = kernels_for(walk->call.kernels, walk->matrix.wide);
    const uint8_t *src = read_codes(walk, s, tile, span);
    uint8_t *dst = begin_write(s->wide, &walk->wide, span);
    if (!paints || !kernels->paint(dst, src, span->count, s->stored + span->block,
                                   s->palettes.by_code, codec)) {
        if (!s->has_factors)
            find_factors(walk, s);
        kernels->decode(dst, src, span->count, s->factors + span->block, codec);
    }
    end_write(s->wide, &walk->wide, span);
}

static void dequantize_tiles(void *argument, size_t first, size_t end) {
    const MatrixWalk *walk = argument;
    const bool stream = should_stream(&walk->tiling, &walk->wide), paints = should_paint(walk);
    Codec codec = walk->codec;
    Scratch s;
    s.palettes.made = 0;
    s.factors[0] = 1;
    s.blocks = 1;
    s.has_factors = true;
    if (codec.scaled && is_one_block(&walk->matrix.geometry)) {
        load_scales(walk, &s, 0, 1, paints);
    } else if (!codec.scaled && paints) {
        s.factors[1] = s.factors[2] = s.factors[3] = 1;
        number_palettes(walk, &s);
    }

    FOR_EACH_TILE (tile, &walk->tiling, first, end) {
        if (tile.blocks > 0)
            load_scales(walk, &s, tile.first_block, tile.blocks, paints);
        if (walk->tiling.parts > 1)
            mxcvt_spread_to_parts(&walk->tiling, &tile, s.factors);
        FOR_EACH_SPAN (span, &walk->tiling, &tile) {
            codec.stream = stream && !span.staged;
            decode_span(walk, &s, &tile, &span, &codec, paints);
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
