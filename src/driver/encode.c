/* mxcvt_quantize: for each tile, find the maxima, choose the scales, and encode. */
#include "amax.h"
#include "core/noise.h"
#include "layout.h"
#include "plan.h"
#include "scale_rule.h"
#include "search.h"
#include "shared_scale.h"
#include "small_input.h"
#include "threads.h"
#include "walk.h"

typedef struct QuantizeJob {
    MatrixWalk walk;
    const WideKernels *kernels;
    ScaleRule rule;
    uint32_t amax;       /* of the whole, where a tensor-level scale needs it */
    bool all_zero;       /* as that has shown */
    float shared_factor; /* where tiles have no scales of their own */
} QuantizeJob;

typedef struct Scratch {
    Output output;
    _Alignas(64) uint8_t wide[STAGE_BYTES];
    uint32_t maxima[MAX_TILE_BLOCKS + SLACK];
    float factors[MAX_TILE_BLOCKS + SLACK];
    uint8_t stored[(MAX_TILE_BLOCKS + SLACK) * sizeof(float)];
    union {
        uint16_t noise[1 + MAX_STAGED + SLACK];
        Divisor divisors[MAX_RUN / 128];
    };
    const uint8_t *staged_from; /* what `wide` holds a copy of */

    Plan plan;
    QuantizeShortcut *fused;
    bool divides, has_divisors;
} Scratch;

/* A tile is read twice, but its last span need not be staged twice. */
static const uint8_t *read_wide_span(const QuantizeJob *job, Scratch *s, const Span *span) {
    const uint8_t *address = span_address(&job->walk.wide, span);
    if (is_read_in_place(&job->walk.wide, span))
        return address;
    if (s->staged_from != address)
        mxcvt_stage_in(s->wide, &job->walk.wide, span);
    s->staged_from = address;
    return s->wide;
}

static void choose_scales(const QuantizeJob *job, Scratch *s, size_t first, size_t blocks) {
    const Kernels *kernels = job->walk.call.kernels;
    const bool e8m0 = job->rule.scale == &mxcvt_types[MXCVT_E8M0];
    (e8m0 ? kernels->e8m0_scales : kernels->float_scales)(s->stored + first, s->factors + first,
                                                          s->maxima, blocks, &job->rule);
}

static void measure_scales(const QuantizeJob *job, Scratch *s, const Tile *tile) {
    const Tiling *tiling = &job->walk.tiling;
    const size_t blocks = padded_blocks(tiling, tile);
    memset(s->maxima, 0, (blocks + SLACK / 4) * sizeof *s->maxima);
    FOR_EACH_SPAN (span, tiling, tile) {
        prefetch_down_columns(tiling, &job->walk.wide, &span);
        job->kernels->maxima(s->maxima + span.block, read_wide_span(job, s, &span), span.count,
                             tiling->block_shift);
    }
    if (tiling->parts > 1)
        mxcvt_merge_parts(tiling, tile, s->maxima);
    choose_scales(job, s, 0, tiling->parts > 1 ? tile->blocks : blocks);
}

/* For a span of whole blocks that the fused slot has declined. */
static void measure_span(const QuantizeJob *job, Scratch *s, const uint8_t *src, const Span *span) {
    const unsigned block_shift = job->walk.tiling.block_shift;
    const size_t blocks = span->count >> block_shift;
    memset(s->maxima, 0, (blocks + SLACK / 4) * sizeof *s->maxima);
    job->kernels->maxima(s->maxima, src, span->count, block_shift);
    choose_scales(job, s, span->block, blocks);
}

static void load_given_scales(const QuantizeJob *job, Scratch *s, size_t first, size_t blocks) {
    const Kernels *kernels = job->walk.call.kernels;
    const size_t padded = round_up(blocks, RUN_MULTIPLE);
    mxcvt_load_scales(&job->walk.matrix, first, blocks, s->stored);
    mxcvt_scale_values(s->factors, kernels, s->stored, padded,
                       job->walk.matrix.tensor->format.scale, 1);
    if (!job->rule.divide)
        kernels->reciprocals(s->factors, padded, 1 / job->rule.tensor_scale);
}

static const uint16_t *make_noise(const MatrixWalk *walk, Scratch *s, const Span *span) {
    const mxcvt_options *options = walk->call.options;
    if (options->rounding != MXCVT_ROUND_STOCHASTIC)
        return NULL;
    uint16_t *noise = s->noise + 1;
    if (span->staged)
        memset(noise, 0, span->count * sizeof *noise);
    for (size_t row = 0; row < span->rows; row++) {
        const uint64_t index =
            (uint64_t)stored_row(walk->data.map, span->row + row) * walk->matrix.tensor->cols +
            span->col;
        mxcvt_fill_noise(walk->call.kernels, noise + row * span->pitch, span->cols, options->seed,
                         options->first_index + index);
    }
    return noise;
}

static bool take_shortcut(const QuantizeJob *job, Scratch *s, uint8_t *dst, const uint8_t *src,
                          const Span *span) {
    if (span->count < (s->divides ? MIN_SHORTCUT_RUN : MIN_FUSED_RUN))
        return false;
    if (s->has_divisors)
        return job->kernels->divide(dst, src, span->count, s->factors + span->block,
                                    s->divisors + span->block, &s->plan);
    return s->fused && s->fused(dst, s->stored + span->block, src, span->count, &s->plan);
}

static void encode_span(const QuantizeJob *job, Scratch *s, const Tile *tile, const Span *span) {
    const MatrixWalk *walk = &job->walk;
    const mxcvt_options *options = walk->call.options;
    const uint8_t *src = read_wide_span(job, s, span);
    float *factors = s->factors + span->block;
    if (is_search(options->scale_rule))
        mxcvt_search(job->kernels, s->stored + span->block, factors, s->maxima + span->block, src,
                     walk->matrix.wide, span->count, walk->codec.block_shift, &job->rule);
    if (options->scale_rule == MXCVT_SCALE_SEARCH_SUBNORMAL) {
        ScaleRule lower = job->rule;
        lower.subnormal = true;
        job->kernels->search(s->stored + span->block, factors, src, span->count,
                             walk->codec.block_shift, &lower);
    }

    uint8_t *dst = walk->gguf ? s->output.room : begin_write(&s->output, span, &s->plan.codec);
    if (!take_shortcut(job, s, dst, src, span)) {
        if (s->plan.chooses_scales)
            measure_span(job, s, src, span);
        job->kernels->encode[options->rounding](dst, src, span->count, factors,
                                                make_noise(walk, s, span), &walk->codec);
    }
    if (walk->gguf)
        mxcvt_store_gguf(&walk->matrix, tile->first_block + span->block, gguf_blocks(walk, span),
                         dst);
    else
        end_write(&s->output, span);
}

/* To the next span, and past the next row of tiles. */
static Lookahead look_ahead(const MatrixWalk *walk) {
    const Tiling *t = &walk->tiling;
    const size_t row_bytes = walk->wide.row_bytes;
    const bool spans_go_down = t->tile_rows > 1 && t->tile_cols < t->cols;
    return (Lookahead){
        spans_go_down ? row_bytes : RUN_BYTES,
        FAR_AHEAD + (t->tile_rows > 1 || t->tile_cols == t->cols ? t->tile_rows * row_bytes : 0)};
}

static void plan_shortcuts(const QuantizeJob *job, Scratch *s) {
    const MatrixWalk *walk = &job->walk;
    const Tiling *t = &walk->tiling;
    const mxcvt_format *format = &walk->matrix.tensor->format;
    const mxcvt_scale_rule rule = walk->call.options->scale_rule;
    /* Zeros get a tensor scale that is too small for shortcuts, and the same codes under any. */
    ScaleRule modest = job->rule;
    modest.tensor_scale = job->all_zero ? 1 : modest.tensor_scale;
    s->plan.codec = walk->codec;
    s->fused = mxcvt_make_plan(&s->plan, &walk->call, walk->matrix.wide, t->rows * t->cols,
                               &walk->codec, &modest);
    s->plan.chooses_scales = s->fused && t->block_rows == 1 && rule != MXCVT_SCALE_GIVEN &&
                             !is_search(rule) &&
                             (1U << t->block_shift == MX_BLOCK || has_tensor_scale(format));
    s->plan.lookahead = look_ahead(walk);
    s->stored[0] = E8M0_ONE;
    s->divides =
        mxcvt_can_divide(&walk->call, walk->matrix.wide, &walk->codec) && has_large_blocks(t);
    s->has_divisors =
        s->divides && t->block_rows == 0 &&
        mxcvt_make_divisors(s->divisors, walk->call.kernels, s->factors, 1, job->rule.element);
}

/* The usual case, where the fused slot can write straight to the tensor. */
static bool quantize_directly(const QuantizeJob *job, Scratch *s, const Tile *tile) {
    const MatrixWalk *walk = &job->walk;
    const mxcvt_tensor *tensor = walk->matrix.tensor;
    if (!s->plan.chooses_scales || tile->cols < MIN_FUSED_RUN || tile->cols % RUN_MULTIPLE != 0 ||
        walk->gguf || walk->route == STREAMED_FROM_BUFFER || walk->wide.narrow ||
        tensor->format.scale_layout != MXCVT_SCALES_ROW_MAJOR)
        return false;
    s->plan.codec.stream = walk->route == STREAMED;
    return s->fused(tile_address(&walk->data, tile),
                    scale_address(&walk->matrix, tile->first_block),
                    tile_address(&walk->wide, tile), tile->cols, &s->plan);
}

static void quantize_tile(const QuantizeJob *job, Scratch *s, const Tile *tile) {
    const MatrixWalk *walk = &job->walk;
    const bool given = walk->call.options->scale_rule == MXCVT_SCALE_GIVEN;
    if (tile->blocks > 0 && given)
        load_given_scales(job, s, tile->first_block, tile->blocks);
    else if (tile->blocks > 0 && !s->plan.chooses_scales)
        measure_scales(job, s, tile);
    if (walk->tiling.parts > 1)
        mxcvt_spread_to_parts(&walk->tiling, tile, s->factors);
    if (s->divides && tile->blocks > 0)
        s->has_divisors = mxcvt_make_divisors(s->divisors, walk->call.kernels, s->factors,
                                              tile->blocks, job->rule.element);
    FOR_EACH_SPAN (span, &walk->tiling, tile)
        encode_span(job, s, tile, &span);
    if (tile->blocks > 0 && !given)
        mxcvt_store_scales(&walk->matrix, tile->first_block, tile->blocks, s->stored);
}

/* Returns how many of the tile's columns it has done. */
static size_t quantize_columns(const QuantizeJob *job, Scratch *s, const Tile *tile) {
    const MatrixWalk *walk = &job->walk;
    const Tile most = slice_of(tile, 0, tile->cols & -(size_t)RUN_MULTIPLE);
    uint8_t *stored = scale_address(&walk->matrix, tile->first_block);
    if (!s->fused || most.cols < MIN_FUSED_RUN || walk->wide.narrow)
        return 0;
    if (walk->call.options->scale_rule != MXCVT_SCALE_GIVEN)
        job->kernels->column_scales(stored, tile_address(&walk->wide, tile), walk->wide.row_bytes,
                                    most.rows, most.cols, &job->rule);
    FOR_EACH_SPAN (span, &walk->tiling, &most) {
        if (!s->fused(begin_write(&s->output, &span, &s->plan.codec), stored,
                      span_address(&walk->wide, &span), span.count, &s->plan))
            return 0;
        end_write(&s->output, &span);
    }
    return most.cols;
}

static void quantize_tiles(void *argument, size_t first, size_t end) {
    const QuantizeJob *job = argument;
    const MatrixWalk *walk = &job->walk;
    Scratch s;
    s.staged_from = NULL;
    s.factors[0] = job->shared_factor;
    open_output(&s.output, &walk->data, walk->route, walk->call.kernels);
    plan_shortcuts(job, &s);
    FOR_EACH_TILE (tile, &walk->tiling, first, end) {
        if (has_column_blocks(&walk->tiling)) {
            for (size_t col = quantize_columns(job, &s, &tile); col < tile.cols;
                 col += MAX_TILE_BLOCKS) {
                const Tile slice = slice_of(&tile, col, MAX_TILE_BLOCKS);
                quantize_tile(job, &s, &slice);
            }
        } else if (!quantize_directly(job, &s, &tile)) {
            quantize_tile(job, &s, &tile);
        }
    }
    close_output(&s.output);
}

/* ---- Scales of the whole tensor. These are workers, to get the floating-point mode. ---- */

static void derive_tensor_scale(void *argument, size_t first, size_t end) {
    (void)first, (void)end;
    QuantizeJob *job = argument;
    job->rule.tensor_scale =
        mxcvt_derive_tensor_scale(job->amax, job->walk.call.options->scale_rule);
}

/* For the one block of a matrix, or the blocks of rows that have no elements. */
static void scale_untiled_blocks(void *argument, size_t first, size_t end) {
    QuantizeJob *job = argument;
    Scratch s;
    if (job->walk.call.options->scale_rule == MXCVT_SCALE_GIVEN) {
        load_given_scales(job, &s, 0, 1);
    } else {
        memset(s.maxima, 0, sizeof s.maxima);
        s.maxima[0] = job->amax;
        choose_scales(job, &s, 0, 1);
        for (size_t block = first; block < end; block++)
            mxcvt_store_scales(&job->walk.matrix, block, 1, s.stored);
    }
    job->shared_factor = s.factors[0];
}

static uint32_t find_amax(const MatrixWalk *walk) {
    const Matrix *m = &walk->matrix;
    if (is_positive_finite(walk->call.options->amax))
        return bits_of(walk->call.options->amax);
    return mxcvt_matrix_amax(&walk->call, m);
}

static void prepare_scales(QuantizeJob *job) {
    const Matrix *m = &job->walk.matrix;
    const Geometry *g = &m->geometry;
    const mxcvt_options *options = job->walk.call.options;
    const bool computed = options->scale_rule != MXCVT_SCALE_GIVEN;
    const size_t blocks = g->blocks_down * g->blocks_across;

    if (computed)
        mxcvt_zero_scale_padding(m);
    if (computed && has_tensor_scale(&m->tensor->format) &&
        !is_positive_finite(options->tensor_scale)) {
        job->amax = find_amax(&job->walk);
        job->all_zero = job->amax == 0;
        mxcvt_run(derive_tensor_scale, job, 1, 0, 1);
    } else if (job->walk.codec.scaled && (is_one_block(g) || m->tensor->cols == 0)) {
        job->amax = computed && is_one_block(g) ? find_amax(&job->walk) : 0;
        mxcvt_run(scale_untiled_blocks, job, blocks, 0, 1);
    }
}

/* ---- Entry points ---- */

ALWAYS_INLINE mxcvt_status check_call(MatrixWalk *walk, const mxcvt_tensor *dst,
                                      const mxcvt_rows *rows, const void *src, mxcvt_type src_type,
                                      const mxcvt_options *options) {
    Matrix *m = &walk->matrix;
    TRY(mxcvt_check_options(&walk->call, options));
    TRY(mxcvt_check_matrix(m, dst, rows, src, src_type, walk->call.options->row_stride));
    const Buffer buffers[] = {m->data_buffer, m->scales_buffer, m->wide_buffer, m->index_buffer};
    TRY(mxcvt_check_buffers(buffers, COUNT_OF(buffers), 2));
    return mxcvt_check_scale_rule(m, walk->call.options);
}

/* Returns the tensor scale. */
static float quantize(QuantizeJob *job) {
    MatrixWalk *walk = &job->walk;
    const Matrix *m = &walk->matrix;
    const mxcvt_options *options = walk->call.options;
    if (mxcvt_quantize_few(&walk->call, m))
        return 1;
    plan_walk(walk, m->tensor->format.element, options->rounding == MXCVT_ROUND_STOCHASTIC);
    walk->route = walk->gguf ? CACHED : mxcvt_choose_store_mode(&walk->tiling, &walk->data);
    job->kernels = kernels_for(walk->call.kernels, m->wide);
    job->rule = mxcvt_make_scale_rule(m->tensor, options);
    job->all_zero = false;
    job->shared_factor = 1;
    prepare_scales(job);
    mxcvt_run(quantize_tiles, job, walk->tiling.tiles, m->rows.count * m->tensor->cols,
              threads_for_writing(&m->rows, options->threads));
    return job->rule.tensor_scale;
}

mxcvt_status mxcvt_quantize(mxcvt_tensor *dst, const void *src, mxcvt_type src_type,
                            const mxcvt_options *options) {
    QuantizeJob job;
    TRY(check_call(&job.walk, dst, NULL, src, src_type, options));
    dst->tensor_scale = quantize(&job);
    return MXCVT_OK;
}

mxcvt_status mxcvt_quantize_rows(const mxcvt_tensor *dst, const mxcvt_rows *rows, const void *src,
                                 mxcvt_type src_type, const mxcvt_options *options) {
    QuantizeJob job;
    mxcvt_options keeping;
    TRY(check_call(&job.walk, dst, rows, src, src_type, options));
    TRY(mxcvt_keep_shared_scales(&keeping, &job.walk.call, &job.walk.matrix));
    job.walk.call.options = &keeping;
    quantize(&job);
    return MXCVT_OK;
}
