/* mxcvt_dequantize: for each tile, read the scales and decode. */
#include "decode_lut.h"
#include "layout.h"
#include "small_input.h"
#include "threads.h"
#include "walk.h"

typedef struct Scratch {
    Output output;
    DecodeLuts painter;
    uint8_t codes[MAX_RUN];
    uint8_t stored[MAX_TILE_BLOCKS * sizeof(float)];
    float factors[MAX_TILE_BLOCKS + SLACK];
    size_t blocks;    /* in `stored` */
    bool has_factors; /* which painting may not need */
} Scratch;

static void find_factors(const MatrixWalk *walk, Scratch *s) {
    const mxcvt_tensor *tensor = walk->matrix.tensor;
    mxcvt_scale_values(s->factors, walk->call.kernels, s->stored, round_up(s->blocks, RUN_MULTIPLE),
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

/* A lut for one block must serve many elements. */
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
    mxcvt_load_gguf(&walk->matrix, tile->first_block + span->block, gguf_blocks(walk, span),
                    s->codes);
    return s->codes;
}

static void decode_span(const MatrixWalk *walk, Scratch *s, const Tile *tile, const Span *span,
                        Codec *codec) {
    const WideKernels *kernels = kernels_for(walk->call.kernels, walk->matrix.wide);
    const uint8_t *src = read_codes(walk, s, tile, span);
    prefetch_down_columns(&walk->tiling, &walk->data, span);
    uint8_t *dst = begin_write(&s->output, span, codec);
    if (!paint_run(&s->painter, dst, src, span->count, span->block, codec)) {
        if (!s->has_factors)
            find_factors(walk, s);
        kernels->decode(dst, src, span->count, s->factors + span->block, codec);
    }
    end_write(&s->output, span);
}

static void dequantize_tile(const MatrixWalk *walk, Scratch *s, const Tile *tile, Codec *codec) {
    if (tile->blocks > 0)
        load_scales(walk, s, tile->first_block, tile->blocks);
    if (walk->tiling.parts > 1)
        mxcvt_spread_to_parts(&walk->tiling, tile, s->factors);
    FOR_EACH_SPAN (span, &walk->tiling, tile)
        decode_span(walk, s, tile, &span, codec);
}

/* Returns how many of the tile's columns it has done. */
static size_t dequantize_columns(const MatrixWalk *walk, Scratch *s, const Tile *tile,
                                 Codec *codec) {
    DecodeColumnsShortcut *decode =
        kernels_for(walk->call.kernels, walk->matrix.wide)->decode_columns;
    const Tile most = slice_of(tile, 0, tile->cols & -(size_t)RUN_MULTIPLE);
    const uint8_t *stored = scale_address(&walk->matrix, tile->first_block);
    if (!decode || most.cols == 0 || walk->matrix.tensor->format.scale != MXCVT_E8M0)
        return 0;
    FOR_EACH_SPAN (span, &walk->tiling, &most) {
        if (!decode(begin_write(&s->output, &span, codec), span_address(&walk->data, &span),
                    span.count, stored + span.block, codec))
            return 0;
        end_write(&s->output, &span);
    }
    return most.cols;
}

static void dequantize_tiles(void *argument, size_t first, size_t end) {
    const MatrixWalk *walk = argument;
    Codec codec = walk->codec;
    Scratch s;
    open_output(&s.output, &walk->wide, walk->route, walk->call.kernels);
    plan_painting(walk, &s);
    s.factors[0] = 1;
    s.blocks = 1;
    s.has_factors = true;
    if (!codec.scaled)
        mxcvt_paint_by_factors(&s.painter, s.factors, 1);
    else if (is_one_block(&walk->matrix.geometry))
        load_scales(walk, &s, 0, 1);

    FOR_EACH_TILE (tile, &walk->tiling, first, end) {
        if (walk->data.map.indices)
            prefetch_next_tile(walk, &tile);
        if (has_column_blocks(&walk->tiling)) {
            for (size_t col = dequantize_columns(walk, &s, &tile, &codec); col < tile.cols;
                 col += MAX_TILE_BLOCKS) {
                const Tile slice = slice_of(&tile, col, MAX_TILE_BLOCKS);
                dequantize_tile(walk, &s, &slice, &codec);
            }
        } else {
            dequantize_tile(walk, &s, &tile, &codec);
        }
    }
    close_output(&s.output);
}

mxcvt_status mxcvt_dequantize_rows(void *dst, mxcvt_type dst_type, const mxcvt_tensor *src,
                                   const mxcvt_rows *rows, const mxcvt_options *options) {
    MatrixWalk walk;
    Matrix *m = &walk.matrix;
    TRY(mxcvt_check_options(&walk.call, options));
    options = walk.call.options;
    TRY(mxcvt_check_matrix(m, src, rows, dst, dst_type, options->row_stride));
    if (!is_wide(dst_type))
        return MXCVT_ERROR_WIDE_TYPE;
    const Buffer buffers[] = {m->wide_buffer, m->data_buffer, m->scales_buffer, m->index_buffer};
    TRY(mxcvt_check_buffers(buffers, COUNT_OF(buffers), 1));

    if (mxcvt_dequantize_few(&walk.call, m))
        return MXCVT_OK;
    plan_walk(&walk, dst_type, false);
    walk.route = mxcvt_choose_store_mode(&walk.tiling, &walk.wide);
    mxcvt_run(dequantize_tiles, &walk, walk.tiling.tiles, m->rows.count * src->cols,
              options->threads);
    return MXCVT_OK;
}

mxcvt_status mxcvt_dequantize(void *dst, mxcvt_type dst_type, const mxcvt_tensor *src,
                              const mxcvt_options *options) {
    return mxcvt_dequantize_rows(dst, dst_type, src, NULL, options);
}
