/* Inputs so small that tiling them would take longer than converting them, such as one row of a KV
 * cache. They go straight to the kernels. Each function returns false if the walk must be made. */
#ifndef MXCVT_DRIVER_SMALL_INPUT_H
#define MXCVT_DRIVER_SMALL_INPUT_H

#include "scalar/number.h"
#include "walk.h"

enum { MAX_SMALL_INPUT = 256, MAX_SMALL_BLOCKS = MAX_SMALL_INPUT / NVFP4_BLOCK };

/* For whole MX blocks, or a cast of as many elements. */
static inline bool encode_small_mx(const Walk *walk, const Run *run) {
    const Codec *codec = &walk->setup.codec;
    FastKernel *encode = kernels_for(walk->call.kernels, walk->wide)->encode_small;
    return encode && rounds_as_fast_paths_do(&walk->call, codec) &&
           !codec->element->twos_complement && encode(run, &walk->setup);
}

/* The number of its blocks, if it has few and they lie in order; and else 0. They are MX's,
 * NVFP4's, or one row under an f32. This sets the codec's block_shift. */
ALWAYS_INLINE size_t count_small_blocks(Walk *walk) {
    const Matrix *m = walk->matrix;
    const Geometry *g = &m->geometry;
    const size_t count = m->rows.count * walk->cols;
    if (count - 1 >= MAX_SMALL_INPUT || g->block_rows != 1 || walk->gguf ||
        m->stride != walk->cols || g->scattered || m->type != m->wide)
        return 0;
    unsigned *shift = &walk->setup.codec.block_shift;
    if (walk->scale == MXCVT_E8M0) {
        *shift = MX_BLOCK_SHIFT;
        return g->block_cols == MX_BLOCK && walk->cols % MX_BLOCK == 0 ? count / MX_BLOCK : 0;
    }
    *shift = walk->scale == MXCVT_E4M3 ? NVFP4_BLOCK_SHIFT : ONE_BLOCK;
    if (walk->cols % RUN_MULTIPLE != 0)
        return 0;
    if (walk->scale == MXCVT_E4M3)
        return count / NVFP4_BLOCK;
    return walk->scale == MXCVT_F32 && g->blocks_across == 1 && m->rows.count == 1;
}

static inline uint8_t *first_codes(const Matrix *m) {
    return (uint8_t *)m->tensor->data + m->rows.map.first * m->tensor->row_bytes;
}

static inline bool has_row_major_scales(const Matrix *m) {
    return m->tensor->format.scale_layout == MXCVT_SCALES_ROW_MAJOR;
}

static inline uint8_t *row_scale(const Matrix *m) {
    return (uint8_t *)m->tensor->scales + m->rows.map.first * sizeof(float);
}

ALWAYS_INLINE Run whole_run(const Walk *walk, uint8_t *dst, const uint8_t *src, uint8_t *scales,
                            const float *factors) {
    const size_t count = walk->matrix->rows.count * walk->cols;
    return (Run){dst, src, count, scales, factors, NULL, NULL, NULL, NULL};
}

/* Any scale of the whole tensor has been found. */
ALWAYS_INLINE bool encode_small_input(Walk *walk) {
    const Matrix *m = walk->matrix;
    const Setup *setup = &walk->setup;
    const size_t blocks = count_small_blocks(walk);
    if (blocks == 0 || walk->scale_rule > MXCVT_SCALE_AMAX ||
        !rounds_as_fast_paths_do(&walk->call, &setup->codec))
        return false;

    const WideKernels *kernels = kernels_for(walk->call.kernels, walk->wide);
    uint8_t scales[MAX_SMALL_BLOCKS * sizeof(float)];
    float factors[MAX_SMALL_BLOCKS + SLACK / 4];
    const bool in_place = walk->scale == MXCVT_E8M0 && has_row_major_scales(m);
    const Run run = whole_run(walk, first_codes(m), m->wide_buffer.start,
                              in_place ? scale_address(m, 0) : scales, factors);
    if (walk->scale == MXCVT_E8M0) {
        if (!encode_small_mx(walk, &run))
            return false;
    } else {
        /* GCC would clear the maxima by a slow `rep stos`. */
        static const uint32_t zeros[MAX_SMALL_BLOCKS];
        uint32_t maxima[MAX_SMALL_BLOCKS];
        memcpy(maxima, zeros, sizeof zeros);
        kernels->maxima(maxima, run.src, run.count, setup->codec.block_shift);
        walk->call.kernels->float_scales(scales, factors, maxima, blocks, &setup->rule);
        if (!kernels->encode_scaled || run.count < MIN_FAST_RUN ||
            !kernels->encode_scaled(&run, setup))
            walk->encode(run.dst, run.src, run.count, factors, NULL, &setup->codec);
    }
    if (walk->scale == MXCVT_F32)
        memcpy(row_scale(m), scales, sizeof(float));
    else if (!in_place)
        mxcvt_store_scales(m, 0, blocks, scales);
    return true;
}

/* 120 is f32's bias less E4M3's. */
static inline float normal_e4m3_value(uint32_t code) {
    return float_of((code << 20) + (120 << 23));
}

ALWAYS_INLINE bool decode_small_input(Walk *walk) {
    const Matrix *m = walk->matrix;
    const Codec *codec = &walk->setup.codec;
    const size_t blocks = count_small_blocks(walk);
    if (blocks == 0)
        return false;

    float factors[MAX_SMALL_BLOCKS + SLACK / 4];
    uint8_t gathered[RUN_MULTIPLE];
    const uint8_t *scales = has_row_major_scales(m) ? scale_address(m, 0) : gathered;
    if (!has_row_major_scales(m))
        mxcvt_load_scales(m, 0, blocks, gathered);
    for (size_t b = 0; b < blocks; b++) {
        if (walk->scale == MXCVT_F32)
            factors[b] = float_of(read_uint(row_scale(m), b, sizeof(float)));
        else if (walk->scale == MXCVT_E8M0)
            factors[b] = e8m0_value(scales[b]);
        else if (scales[b] >= E4M3_MIN_NORMAL_CODE && scales[b] <= E4M3_MAX_CODE)
            factors[b] = normal_e4m3_value(scales[b]) * m->tensor->tensor_scale;
        else
            return false;
    }
    const WideKernels *kernels = kernels_for(walk->call.kernels, walk->wide);
    const Run run = whole_run(walk, (uint8_t *)m->wide_buffer.start, first_codes(m), NULL, factors);
    const uint32_t largest = largest_scaled_factor(walk);
    if (!largest || run.count < MIN_FAST_RUN || !are_up_to(factors, blocks, largest) ||
        !kernels->decode_scaled(&run, &walk->setup))
        kernels->decode(run.dst, run.src, run.count, factors, codec);
    return true;
}

#endif
