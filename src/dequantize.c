/* mxcvt_dequantize: for each tile, read the scales and decode. */
#include "cpu.h"
#include "dispatch.h"
#include "layout.h"
#include "matrix.h"
#include "run.h"

typedef struct Scratch {
    _Alignas(64) uint8_t wide[MAX_STAGED * sizeof(float)];
    uint8_t codes[MAX_STAGED];
    float factors[MAX_TILE_BLOCKS + SLACK];
} Scratch;

static void load_factors(const MatrixWalk *walk, Scratch *s, size_t first, size_t blocks) {
    const Matrix *m = &walk->matrix;
    mxcvt_load_scale_values(m, walk->call.kernels, first, blocks, m->tensor->tensor_scale,
                            s->factors);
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

static void dequantize_tiles(void *argument, size_t first, size_t end) {
    const MatrixWalk *walk = argument;
    DecodeKernel *decode = kernels_for(walk->call.kernels, walk->matrix.wide)->decode;
    /* Where rows end in staged spans, the two kinds of store would fight over cache lines. */
    const bool even_rows = walk->tiling.rows == 1 || (walk->tiling.cols % walk->tiling.grain == 0 &&
                                                      walk->wide.row_bytes % 16 == 0);
    const bool stream = even_rows && mxcvt_should_stream(walk->matrix.wide_buffer.size);
    Codec codec = walk->codec;
    Scratch s;
    s.factors[0] = 1;
    if (codec.scaled && is_one_block(&walk->matrix.geometry))
        load_factors(walk, &s, 0, 1);

    FOR_EACH_TILE (tile, &walk->tiling, first, end) {
        if (tile.blocks > 0)
            load_factors(walk, &s, tile.first_block, tile.blocks);
        if (walk->tiling.parts > 1)
            mxcvt_spread_to_parts(&walk->tiling, &tile, s.factors);
        FOR_EACH_SPAN (span, &walk->tiling, &tile) {
            codec.stream = stream && !span.staged;
            decode(begin_write(s.wide, &walk->wide, &span), read_codes(walk, &s, &tile, &span),
                   span.count, s.factors + span.block, &codec);
            end_write(s.wide, &walk->wide, &span);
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
