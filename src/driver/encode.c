/* The walk that encodes. pick_encoder() fills in an Encoder once, and encode_tiles() runs it. */
#include "walk.h"

typedef struct Scratch {
    Sink output;
    _Alignas(64) uint8_t wide[STAGE_BYTES];
    const uint8_t *staged_from; /* what `wide` holds a copy of */
    uint8_t *scales;            /* the tile's: in `buffer`, or in the tensor itself */
    FastKernel *fast;           /* for this tile */
    /* Column blocks are many, and the stack is small. So their scales replace their maxima, and
     * their factors take the room of what they do not need. */
    union {
        uint8_t buffer[MAX_RUN + SLACK];
        uint32_t column_maxima[MAX_COLUMN_BLOCKS + SLACK];
    };
    union {
        float factors[MAX_COLUMN_BLOCKS + SLACK];
        struct {
            float room_for_factors[MAX_RUN_BLOCKS + SLACK];
            union {
                DivisorTable divisors[MAX_RUN / MIN_FAST_RUN];
                uint8_t codes[MAX_STAGED];
                uint32_t words[MAX_RUN / PK8_BLOCK + SLACK];
                struct {
                    uint32_t maxima[MAX_RUN_BLOCKS + SLACK];
                    uint16_t noise[1 + MAX_STAGED + SLACK];
                };
            };
        };
    };
} Scratch;

typedef struct Encoder Encoder;
typedef void TileOp(const Encoder *e, Scratch *s, const Tile *tile);
typedef const void *SpanOp(const Encoder *e, Scratch *s, const Span *span);
typedef void RunOp(const Encoder *e, Scratch *s, const Run *run);

/* In the order of their use. Any but `general` may be NULL. */
struct Encoder {
    const Walk *walk;
    const WideKernels *kernels;
    TileOp *find_scales; /* NULL if tiles have none of their own, or need none yet */
    TileOp *make_divisors;
    SpanOp *widen; /* for a source that is not wide */
    void (*search)(const Walk *walk, const Run *run, float *factors, const uint32_t *maxima);
    FastKernel *fast;
    size_t least_fast_run;
    bool works_on_codes; /* it needs no factors, and can choose the scales of its usual blocks */
    RunOp *general;      /* for the runs that no fast path has taken */
    FastKernel *fast_by_factors; /* which `general` tries first */
    SpanOp *find_noise;
    TileOp *store_scales;
};

/* ---- Reading ---- */

/* A tile is read twice, but its last span need not be staged twice. */
static inline const void *read_wide(const Encoder *e, Scratch *s, const Span *span) {
    const uint8_t *address = span_address(&e->walk->src, span);
    if (is_read_in_place(&e->walk->src, span))
        return address;
    if (s->staged_from != address)
        mxcvt_stage_in(s->wide, &e->walk->src, span);
    s->staged_from = address;
    return s->wide;
}

/* A cast from a narrow type passes through f32, which is exact. */
static const void *read_as_f32(const Encoder *e, Scratch *s, const Span *span) {
    const Walk *walk = e->walk;
    const uint8_t *codes = read_span(s->codes, &walk->src, span);
    const Codec codec = {&mxcvt_types[walk->type], walk->src.bits, .block_shift = ONE_BLOCK};
    if (walk->type == MXCVT_E8M0)
        walk->call.kernels->expand_e8m0((void *)s->wide, codes, span->count);
    else
        e->kernels->decode(s->wide, codes, span->count, s->factors, &codec);
    /* The spare bits of the source's last byte must not reach the output's. */
    memset(s->wide + span->cols * sizeof(float), 0, (span->count - span->cols) * sizeof(float));
    return s->wide;
}

/* ---- Scales and factors ---- */

/* The fast path leaves one row of the largest magnitudes, and the general kernel takes that. */
static bool raise_column_maxima(const Encoder *e, Scratch *s, const Tile *tile) {
    const Plane *src = &e->walk->src;
    if (!e->kernels->column_maxima || tile->cols < MIN_FAST_RUN || src->narrow)
        return false;
    const size_t count = round_up(tile->cols, RUN_MULTIPLE);
    s->staged_from = NULL;
    memset(s->wide, 0, count * wide_size(e->walk->wide));
    e->kernels->column_maxima(s->wide, tile_address(src, tile), src->row_bytes, tile->rows,
                              tile->cols);
    e->kernels->maxima(s->column_maxima, s->wide, count, 0);
    return true;
}

static void measure_tile(const Encoder *e, Scratch *s, const Tile *tile) {
    const Tiling *t = &e->walk->tiling;
    const size_t blocks = padded_blocks(t, tile);
    uint32_t *maxima = has_column_blocks(t) ? s->column_maxima : s->maxima;
    memset(maxima, 0, (blocks + SLACK / 4) * sizeof *maxima);
    if (!has_column_blocks(t) || !raise_column_maxima(e, s, tile)) {
        FOR_EACH_SPAN (span, t, tile) {
            prefetch_down_columns(t, &e->walk->src, &span);
            e->kernels->maxima(maxima + span.block, read_wide(e, s, &span), span.count,
                               t->block_shift);
        }
    }
    if (t->parts > 1)
        mxcvt_merge_parts(t, tile, maxima);
    scales_kernel(e->walk)(s->scales, s->factors, maxima, t->parts > 1 ? tile->blocks : blocks,
                           &e->walk->setup.rule);
    if (t->parts > 1)
        mxcvt_spread_to_parts(t, tile, s->factors);
}

static void measure_columns(const Encoder *e, Scratch *s, const Tile *tile) {
    const Plane *src = &e->walk->src;
    if (tile->cols < MIN_FAST_RUN) {
        measure_tile(e, s, tile);
        return;
    }
    e->kernels->column_scales(s->scales, tile_address(src, tile), src->row_bytes, tile->rows,
                              tile->cols, &e->walk->setup.rule);
    memset(s->scales + tile->cols, E8M0_ONE, RUN_MULTIPLE);
}

/* A fast path that chooses scales can store them itself, unless a span is padded. */
static void place_scales(const Encoder *e, Scratch *s, const Tile *tile) {
    const bool is_unpadded = tile->rows == 1 && tile->cols % RUN_MULTIPLE == 0;
    s->scales = is_unpadded ? scale_address(e->walk->matrix, tile->first_block) : s->buffer;
}

static void load_scales(const Encoder *e, Scratch *s, const Tile *tile) {
    load_tile_scales(e->walk, tile, s->scales);
}

static void load_scales_and_factors(const Encoder *e, Scratch *s, const Tile *tile) {
    load_tile_scales(e->walk, tile, s->scales);
    given_factors(e->walk, s->factors, s->scales, tile->blocks);
    if (e->walk->tiling.parts > 1)
        mxcvt_spread_to_parts(&e->walk->tiling, tile, s->factors);
}

static void store_scales(const Encoder *e, Scratch *s, const Tile *tile) {
    if (s->scales == s->buffer)
        mxcvt_store_scales(e->walk->matrix, tile->first_block, tile->blocks, s->scales);
}

static void make_divisors(const Encoder *e, Scratch *s, const Tile *tile) {
    s->fast = NULL;
    for (size_t b = 0; b < tile->blocks; b++) {
        if (!e->kernels->divisor_table(&s->divisors[b], s->factors[b],
                                       e->walk->setup.codec.element))
            return;
    }
    s->fast = e->fast;
}

/* ---- Noise ---- */

static const void *make_noise(const Encoder *e, Scratch *s, const Span *span) {
    const Walk *walk = e->walk;
    const mxcvt_options *options = walk->call.options;
    uint16_t *noise = s->noise + 1;
    if (span->staged)
        memset(noise, 0, span->count * sizeof *noise);
    for (size_t row = 0; row < span->rows; row++) {
        const uint64_t index =
            (uint64_t)stored_row(walk->dst.map, span->row + row) * walk->cols + span->col;
        mxcvt_fill_noise(walk->call.kernels, noise + row * span->pitch, span->cols, options->seed,
                         options->first_index + index);
    }
    return noise;
}

static const void *copy_random_words(const Encoder *e, Scratch *s, const Span *span) {
    const size_t blocks = divide_up(span->cols, PK8_BLOCK), size = sizeof *s->words;
    memcpy(s->words, e->walk->pk8->random + span->col / PK8_BLOCK * size, blocks * size);
    memset(s->words + blocks, 0, RUN_MULTIPLE / PK8_BLOCK * size);
    return s->words;
}

/* ---- The general kernel, from whatever is known of a run's scales ---- */

static void encode_by_factors(const Encoder *e, Scratch *s, const Run *run) {
    (void)s;
    if (e->fast_by_factors && run->count >= MIN_FAST_RUN &&
        e->fast_by_factors(run, &e->walk->setup))
        return;
    e->walk->encode(run->dst, run->src, run->count, run->factors, run->noise,
                    &e->walk->setup.codec);
}

/* A run of column blocks has more factors than scratch holds. */
static void encode_by_scales(const Encoder *e, Scratch *s, const Run *run) {
    const Codec *codec = &e->walk->setup.codec;
    for (size_t i = 0, count; i < run->count; i += count) {
        count = MIN(run->count - i, (uint64_t)MAX_RUN_BLOCKS << codec->block_shift);
        given_factors(e->walk, s->factors, run->scales + (i >> codec->block_shift),
                      ((count - 1) >> codec->block_shift) + 1);
        encode_by_factors(e, s,
                          &(Run){run->dst + i / 8 * codec->stored_bits,
                                 run->src + i * wide_size(e->walk->wide), count,
                                 .factors = s->factors});
    }
}

/* For whole blocks, whose scales the fast path was to choose. */
static void measure_and_encode(const Encoder *e, Scratch *s, const Run *run) {
    const unsigned block_shift = e->walk->tiling.block_shift;
    const size_t blocks = run->count >> block_shift;
    uint8_t scales[MAX_RUN_BLOCKS + SLACK];
    memset(s->maxima, 0, (blocks + SLACK / 4) * sizeof *s->maxima);
    e->kernels->maxima(s->maxima, run->src, run->count, block_shift);
    scales_kernel(e->walk)(scales, s->factors, s->maxima, blocks, &e->walk->setup.rule);
    memcpy(run->scales, scales, blocks);
    encode_by_factors(
        e, s, &(Run){run->dst, run->src, run->count, .factors = s->factors, .noise = run->noise});
}

/* ---- The walk ---- */

static void encode_span(const Encoder *e, Scratch *s, const Tile *tile, const Span *span) {
    const Walk *walk = e->walk;
    const Run run = {walk->gguf ? s->output.room : begin_write(&s->output, span),
                     e->widen ? e->widen(e, s, span) : read_wide(e, s, span),
                     span->count,
                     s->scales + span->block,
                     e->general == encode_by_factors ? s->factors + span->block : NULL,
                     e->make_divisors ? s->divisors + span->block : NULL,
                     NULL,
                     NULL,
                     e->find_noise ? e->find_noise(e, s, span) : NULL};
    if (e->search)
        e->search(walk, &run, s->factors + span->block, s->maxima + span->block);
    if (!s->fast || run.count < e->least_fast_run || !s->fast(&run, &walk->setup))
        e->general(e, s, &run);
    if (walk->gguf)
        mxcvt_store_gguf(walk->matrix, tile->first_block + span->block, gguf_blocks(walk, span),
                         run.dst);
    else
        end_write(&s->output, span);
}

static void encode_tiles(void *argument, size_t first, size_t end) {
    const Encoder *e = argument;
    const Walk *walk = e->walk;
    Scratch s;
    open_output(&s.output, &walk->dst, walk->store_mode, walk->call.kernels);
    s.staged_from = NULL;
    s.scales = s.buffer;
    s.scales[0] = E8M0_ONE;
    s.factors[0] = walk->shared_factor;
    s.fast = e->fast;
    if (e->make_divisors && walk->tiling.block_rows == 0)
        e->make_divisors(e, &s, &(Tile){.blocks = 1});

    FOR_EACH_TILE (tile, &walk->tiling, first, end) {
        if (walk->dst.map.indices)
            prefetch_next_tile(walk, &walk->dst, tile);
        if (e->find_scales)
            e->find_scales(e, &s, &tile);
        if (e->make_divisors && tile.blocks > 0)
            e->make_divisors(e, &s, &tile);
        FOR_EACH_SPAN (span, &walk->tiling, &tile)
            encode_span(e, &s, &tile, &span);
        if (e->store_scales)
            e->store_scales(e, &s, &tile);
    }
    close_output(&s.output);
}

/* ---- Filling in the Encoder ---- */

/* To the next span, and past the next row of tiles. */
static Lookahead look_ahead(const Walk *walk) {
    const Tiling *t = &walk->tiling;
    const size_t row_bytes = walk->src.row_bytes;
    const bool spans_go_down = t->tile_rows > 1 && t->tile_cols < t->cols;
    const bool tiles_go_down = t->tile_rows > 1 || (t->rows > 1 && t->tile_cols == t->cols);
    const size_t next_tile = tiles_go_down ? t->tile_rows * row_bytes : 0;
    return (Lookahead){spans_go_down ? row_bytes : NEXT_RUN.near, NEXT_RUN.far + next_tile,
                       NEXT_RUN.only + next_tile};
}

static void pick_fast_paths(Encoder *e, Walk *walk) {
    enum { NVFP4_TABLES_PAY_FROM = 2048 }; /* elements */
    const Tiling *t = &walk->tiling;
    const size_t elements = t->rows * t->cols;
    const WideKernels *kernels = e->kernels;
    Setup *setup = &walk->setup;
    const Codec *codec = &setup->codec;
    if (elements < MIN_FAST_RUN || !rounds_as_fast_paths_do(&walk->call, codec) ||
        codec->stored_bits > 8)
        return;

    setup->lookahead = look_ahead(walk);
    if (codec->divide || walk->scale == MXCVT_E4M3 || codec->element->twos_complement)
        e->fast_by_factors = kernels->encode_scaled;
    else if (elements >= MIN_GROUPED_RUN)
        e->fast = kernels->encode_mx;
    if (walk->scale == MXCVT_E4M3 && kernels->encode_nvfp4 && elements >= NVFP4_TABLES_PAY_FROM &&
        kernels->nvfp4_tables(&setup->nvfp4, setup->rule.tensor_scale))
        e->fast = kernels->encode_nvfp4;
    e->works_on_codes = e->fast;
    if (codec->divide && kernels->encode_fp8 && has_large_blocks(t) &&
        codec->element->specials != NAN_FOR_MINUS_0) {
        e->fast = kernels->encode_fp8;
        e->make_divisors = make_divisors;
    }
}

static void pick_stochastic_path(Encoder *e, Walk *walk) {
    const Tiling *t = &walk->tiling;
    const TypeInfo *element = walk->setup.codec.element;
    if (walk->scale == MXCVT_E8M0 && walk->scale_rule != MXCVT_SCALE_GIVEN && t->block_rows == 1 &&
        t->block_shift == MX_BLOCK_SHIFT && element->bits != 6 && !element->twos_complement)
        e->fast = e->kernels->encode_mx_stochastic;
    e->works_on_codes = e->fast;
}

static void pick_scales(Encoder *e, Walk *walk) {
    Tiling *t = &walk->tiling;
    const bool given = walk->scale_rule == MXCVT_SCALE_GIVEN;
    const bool needs_no_factors = e->works_on_codes && !e->search;
    e->store_scales = given ? NULL : store_scales;
    if (needs_no_factors && has_column_blocks(t) && !walk->src.narrow) {
        mxcvt_widen_tiles(t, t->max_span);
        e->find_scales = given ? load_scales : measure_columns;
        e->general = encode_by_scales;
    } else if (needs_no_factors && given) {
        e->find_scales = load_scales;
        e->general = encode_by_scales;
    } else if (needs_no_factors && t->block_rows == 1 &&
               (walk->scale == MXCVT_E4M3 || t->block_shift == MX_BLOCK_SHIFT)) {
        const bool row_major =
            !walk->gguf && walk->matrix->tensor->format.scale_layout == MXCVT_SCALES_ROW_MAJOR;
        walk->setup.chooses_scales = true;
        /* No factors are kept, so there is room. A run of f32 is read once, so it may be longer. */
        t->max_span = walk->src.narrow || e->find_noise ? t->max_span : MAX_RUN;
        mxcvt_widen_tiles(t, 8 * t->max_span);
        e->find_scales = row_major ? place_scales : NULL;
        e->general = measure_and_encode;
    } else {
        e->find_scales = given ? load_scales_and_factors : measure_tile;
    }
}

static void pick_encoder(Encoder *e, Walk *walk) {
    e->widen = is_source(walk->type) ? NULL : read_as_f32;
    e->search = is_search(walk->scale_rule) ? mxcvt_search : NULL;
    e->general = encode_by_factors;
    walk->setup.chooses_scales = false;
    if (walk->pk8 && walk->pk8->random)
        e->find_noise = copy_random_words;
    else if (walk->call.options->rounding == MXCVT_ROUND_STOCHASTIC)
        e->find_noise = make_noise;
    if (e->find_noise)
        pick_stochastic_path(e, walk);
    else
        pick_fast_paths(e, walk);
    e->least_fast_run = e->works_on_codes ? MIN_GROUPED_RUN : MIN_FAST_RUN;
    if (walk->tiling.block_rows > 0)
        pick_scales(e, walk);
}

void mxcvt_encode_walk(Walk *walk) {
    Encoder e = {walk, .kernels = kernels_for(walk->call.kernels, walk->wide)};
    choose_stores(walk, walk->gguf);
    pick_encoder(&e, walk);
    mxcvt_run(encode_tiles, &e, walk->tiling.tiles, walk->tiling.rows * walk->tiling.cols,
              walk->threads);
}
