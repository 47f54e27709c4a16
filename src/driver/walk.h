/* A walk takes a matrix through the kernels, tile by tile. plan_matrix.c and plan_array.c describe
 * the call in a Walk, and encode.c or decode.c runs it. */
#ifndef MXCVT_DRIVER_WALK_H
#define MXCVT_DRIVER_WALK_H

#include "driver.h"
#include "layout.h"
#include "output.h"

typedef struct Walk {
    Call call;
    const Matrix *matrix; /* NULL for a flat array */
    const Pk8Words *pk8;  /* or NULL */
    size_t cols;
    mxcvt_type type, wide; /* of the side that has no scales, and what kernels take it as */
    mxcvt_type scale;
    bool gguf;
    Plane src, dst;
    Tiling tiling;
    Threads threads;
    Setup setup; /* its codec and rule; the walk adds the rest, and the store mode */
    StoreMode store_mode;

    /* For encoding. */
    mxcvt_scale_rule scale_rule;
    float shared_factor; /* where tiles have no scales of their own */
    EncodeKernel *encode;
} Walk;

void mxcvt_encode_walk(Walk *walk);
void mxcvt_decode_walk(Walk *walk);

/* What both do first. GGUF's blocks are put together in the cache. */
static inline void choose_stores(Walk *walk, bool writes_gguf) {
    walk->store_mode = writes_gguf ? CACHED : mxcvt_choose_store_mode(&walk->tiling, &walk->dst);
    walk->setup.codec.stream = walk->store_mode == STREAMED;
    walk->setup.codec.block_shift = walk->tiling.block_shift;
}

/* Fills `codes` up to a multiple of RUN_MULTIPLE. */
static inline void load_tile_scales(const Walk *walk, const Tile *tile, uint8_t *codes) {
    if (!walk->pk8) {
        mxcvt_load_scales(walk->matrix, tile->first_block, tile->blocks, codes);
        return;
    }
    const size_t size = tile->blocks * sizeof(uint32_t);
    const uint8_t *words = walk->pk8->scales + tile->first_block * sizeof(uint32_t);
    prefetch(words, 2 * size, size);
    walk->call.kernels->pick_codes(codes, words, tile->blocks, walk->pk8->scale_shift);
    memset(codes + tile->blocks, E8M0_ONE, RUN_MULTIPLE);
}

/* What encoding applies under given scales. */
static inline void given_factors(const Walk *walk, float *factors, const uint8_t *codes,
                                 size_t blocks) {
    const size_t padded = round_up(blocks, RUN_MULTIPLE);
    mxcvt_scale_values(factors, walk->call.kernels, codes, padded, walk->scale, 1);
    if (!walk->setup.rule.divide)
        walk->call.kernels->reciprocals(factors, padded, 1 / walk->setup.rule.tensor_scale);
}

static inline ScalesKernel *scales_kernel(const Walk *walk) {
    return walk->scale == MXCVT_E8M0 ? walk->call.kernels->e8m0_scales
                                     : walk->call.kernels->float_scales;
}

static inline bool rounds_as_fast_paths_do(const Call *call, const Codec *codec) {
    return call->options->rounding == MXCVT_ROUND_NEAREST && codec->saturate;
}

/* Whether each wide scale serves enough elements to pay for a table. */
static inline bool has_large_blocks(const Tiling *t) {
    enum { TABLE_PAYS_FROM = 512 };
    if (t->block_rows > 1)
        return 1U << t->block_shift >= MIN_FAST_RUN;
    return t->block_shift == ONE_BLOCK && t->rows * t->cols >= TABLE_PAYS_FROM &&
           (t->block_rows == 0 || t->cols >= TABLE_PAYS_FROM);
}

/* Kernels prefetch what follows in memory, but no CPU foresees rows that go by index. */
static inline void prefetch_next_tile(const Walk *walk, const Plane *packed, Tile next) {
    const Matrix *m = walk->matrix;
    next_tile(&walk->tiling, &next);
    /* As shares of a row, which suits every packing. */
    const size_t start = next.col * m->geometry.row_bytes / m->tensor->cols,
                 bytes = next.cols * m->geometry.row_bytes / m->tensor->cols;
    for (size_t row = next.row; row < next.row + next.rows; row++)
        prefetch(span_address(packed, &(Span){.row = row}), start, bytes + CACHE_LINE - 1);
    if (next.rows > 0 && m->geometry.scales_size > 0)
        mxcvt_prefetch_scales(m, next.first_block, next.blocks);
}

static inline size_t gguf_blocks(const Walk *walk, const Span *span) {
    return span->rows * span->cols >> walk->tiling.block_shift;
}

/* The largest factor that decode_scaled takes, as f32 bits; or 0 if it does not suit the walk.
 * Under powers of two, the general kernel reaches bf16 sooner, and FP4's f16 and f32 as soon. */
static inline uint32_t largest_scaled_factor(const Walk *walk) {
    const Codec *codec = &walk->setup.codec;
    const TypeInfo *element = codec->element;
    const bool is_fp8 =
        element->bits == 8 && !element->twos_complement && element->specials != NAN_FOR_MINUS_0;
    const bool suits = is_fp8 ? walk->wide != MXCVT_BF16 || codec->divide
                              : walk->scale == MXCVT_E4M3 && codec->stored_bits == 4;
    return suits && kernels_for(walk->call.kernels, walk->wide)->decode_scaled
               ? MIN(largest_ordinary_factor(codec, walk->wide), SAFE_SCALE_MAX)
               : 0;
}

static inline bool are_up_to(const float *factors, size_t count, uint32_t largest) {
    unsigned faults = 0;
    for (size_t i = 0; i < count; i++)
        faults |= bits_of(factors[i]) > largest;
    return !faults;
}

/* As a SearchKernel, for the blocks that have these maxima. It takes the fast path where it can. */
void mxcvt_search(const Walk *walk, const Run *run, float *factors, const uint32_t *maxima);

/* Writes the noise of `count` elements from `index` on. It borrows the entry before noise[0], and
 * may write up to SLACK entries past the end. */
void mxcvt_fill_noise(const Kernels *kernels, uint16_t *noise, size_t count, uint64_t seed,
                      uint64_t index);

#endif
