/* The walk that decodes. Its last function fills in a Decoder once, and decode_tiles() runs it. */
#include "decode_lut.h"
#include "walk.h"

typedef struct Decoder {
    const Walk *walk;
    FastKernel *fast; /* or NULL */
    LutSetup luts;    /* with no entries unless the fast path reads tables */
    bool has_factors; /* else only the scales' codes are read, which is all that `fast` needs */
    uint32_t largest_factor; /* that `fast` takes, as f32 bits; or 0 if it takes any */
    DecodeKernel *general;
} Decoder;

typedef struct Scratch {
    Sink output;
    uint8_t codes[MAX_RUN];
    uint8_t *scales; /* the tile's: in `buffer`, or in `column_scales` */
    uint8_t buffer[MAX_RUN_BLOCKS * sizeof(float)];
    union {
        Luts luts;
        struct {
            uint8_t column_scales[MAX_RUN];
            float column_factors[MAX_COLUMN_BLOCKS + SLACK];
        };
    };
    float *factors; /* likewise */
    float usual_factors[MAX_RUN_BLOCKS + SLACK];
    FastKernel *fast; /* for this tile */
} Scratch;

static void find_factors(const Walk *walk, float *factors, const uint8_t *scales, size_t blocks) {
    mxcvt_scale_values(factors, walk->call.kernels, scales, round_up(blocks, RUN_MULTIPLE),
                       walk->scale, walk->setup.rule.tensor_scale);
}

static void load_scales(const Decoder *d, Scratch *s, const Tile *tile) {
    const Walk *walk = d->walk;
    size_t factors = 1;
    s->factors[0] = 1;
    if (walk->scale != MXCVT_NONE) {
        load_tile_scales(walk, tile, s->scales);
        factors = d->has_factors ? tile->blocks * walk->tiling.parts : 0;
        if (d->has_factors)
            find_factors(walk, s->factors, s->scales, tile->blocks);
        else if (tile->blocks > MAX_RUN_BLOCKS) /* the next tile's, which are many lines */
            prefetch(scale_address(walk->matrix, tile->first_block), tile->blocks, tile->blocks);
    }
    if (walk->tiling.parts > 1)
        mxcvt_spread_to_parts(&walk->tiling, tile, s->factors);

    s->fast = d->fast;
    if (d->luts.entries &&
        !(d->has_factors ? mxcvt_luts_for_factors(&s->luts, s->factors, tile->blocks)
                         : mxcvt_luts_for_codes(&s->luts, s->scales, tile->blocks)))
        s->fast = NULL;
    if (d->largest_factor && !are_up_to(s->factors, factors, d->largest_factor))
        s->fast = NULL;
}

static const uint8_t *read_codes(const Walk *walk, Scratch *s, const Tile *tile, const Span *span) {
    prefetch_down_columns(&walk->tiling, &walk->src, span);
    if (!walk->gguf)
        return read_span(s->codes, &walk->src, span);
    if (span->staged)
        memset(s->codes, 0, span->count);
    mxcvt_load_gguf(walk->matrix, tile->first_block + span->block, gguf_blocks(walk, span),
                    s->codes);
    return s->codes;
}

/* For what a fast path has left, where no factors were made. A run of column blocks has more of
 * them than scratch holds. */
static void decode_by_scales(const Decoder *d, Scratch *s, const Run *run) {
    const Codec *codec = &d->walk->setup.codec;
    for (size_t i = 0, count; i < run->count; i += count) {
        count = MIN(run->count - i, (uint64_t)MAX_RUN_BLOCKS << codec->block_shift);
        find_factors(d->walk, s->factors, run->scales + (i >> codec->block_shift),
                     ((count - 1) >> codec->block_shift) + 1);
        d->general(run->dst + i * wide_size(d->walk->wide), run->src + i / 8 * codec->stored_bits,
                   count, s->factors, codec);
    }
}

static void decode_span(const Decoder *d, Scratch *s, const Tile *tile, const Span *span) {
    const Walk *walk = d->walk;
    const Run run = {begin_write(&s->output, span),
                     read_codes(walk, s, tile, span),
                     span->count,
                     s->scales + span->block,
                     d->has_factors ? s->factors + span->block : NULL,
                     NULL,
                     s->luts.tables,
                     d->luts.entries ? s->luts.offsets + span->block : NULL,
                     NULL};
    if (!s->fast || run.count < MIN_FAST_RUN || !s->fast(&run, &walk->setup)) {
        if (d->has_factors)
            d->general(run.dst, run.src, run.count, run.factors, &walk->setup.codec);
        else
            decode_by_scales(d, s, &run);
    }
    end_write(&s->output, span);
}

static void decode_tiles(void *argument, size_t first, size_t end) {
    const Decoder *d = argument;
    const Walk *walk = d->walk;
    Scratch s;
    open_output(&s.output, &walk->dst, walk->store_mode, walk->call.kernels);
    s.scales = has_column_blocks(&walk->tiling) ? s.column_scales : s.buffer;
    s.factors = has_column_blocks(&walk->tiling) ? s.column_factors : s.usual_factors;
    open_luts(&s.luts, &d->luts);
    const bool tiles_have_scales = walk->tiling.block_rows > 0;
    if (!tiles_have_scales)
        load_scales(d, &s, &(Tile){.blocks = 1});

    FOR_EACH_TILE (tile, &walk->tiling, first, end) {
        if (walk->src.map.indices)
            prefetch_next_tile(walk, &walk->src, tile);
        if (tiles_have_scales)
            load_scales(d, &s, &tile);
        FOR_EACH_SPAN (span, &walk->tiling, &tile)
            decode_span(d, &s, &tile, &span);
    }
    close_output(&s.output);
}

void mxcvt_decode_walk(Walk *walk) {
    const WideKernels *kernels = kernels_for(walk->call.kernels, walk->wide);
    Tiling *t = &walk->tiling;
    Decoder d = {walk, .has_factors = true, .general = kernels->decode};
    choose_stores(walk, false);
    if (!has_column_blocks(t)) {
        d.fast = mxcvt_plan_luts(&d.luts, walk);
        d.has_factors = !d.fast || mxcvt_types[walk->scale].bits != 8;
    } else if (kernels->decode_columns && walk->scale == MXCVT_E8M0 &&
               !walk->setup.codec.element->twos_complement &&
               !(walk->setup.codec.saturate && walk->wide == MXCVT_F16)) {
        d.fast = kernels->decode_columns;
        d.has_factors = false;
        mxcvt_widen_tiles(t, t->max_span);
    }
    d.largest_factor = d.fast ? 0 : largest_scaled_factor(walk);
    if (d.largest_factor)
        d.fast = kernels->decode_scaled;
    mxcvt_run(decode_tiles, &d, t->tiles, t->rows * t->cols, walk->threads);
}
