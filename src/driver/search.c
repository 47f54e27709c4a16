/* The search for a run's scales: NVFP4's fast path where there is one, and the exact search for all
 * that it leaves. */
#include "walk.h"

enum { BATCH = 16 }; /* blocks: one for each lane in the widest tier */

/* Gathers up to BATCH blocks, so that every lane of the search has one to work on. */
ALWAYS_INLINE void search_listed(const WideKernels *kernels, uint8_t *scales, float *factors,
                                 const uint8_t *src, size_t block_bytes, const uint16_t *list,
                                 size_t count, const ScaleRule *rule) {
    _Alignas(64) uint8_t blocks[BATCH * NVFP4_BLOCK * sizeof(float)];
    uint8_t codes[BATCH + SLACK];
    float gathered_factors[BATCH];
    const size_t padded = round_up(count, RUN_MULTIPLE / NVFP4_BLOCK);
    for (size_t i = 0; i < BATCH; i++) {
        const size_t b = list[MIN(i, count - 1)];
        memcpy(blocks + i * block_bytes, src + b * block_bytes, block_bytes);
        codes[i] = scales[b];
        gathered_factors[i] = factors[b];
    }
    kernels->search(codes, gathered_factors, blocks, padded * NVFP4_BLOCK, NVFP4_BLOCK_SHIFT, rule);
    for (size_t i = 0; i < count; i++) {
        scales[list[i]] = codes[i];
        factors[list[i]] = gathered_factors[i];
    }
}

void mxcvt_search(const Walk *walk, const Run *run, float *factors, const uint32_t *maxima) {
    const WideKernels *kernels = kernels_for(walk->call.kernels, walk->wide);
    const unsigned block_shift = walk->tiling.block_shift;
    ScaleRule rule = walk->setup.rule;
    uint16_t unsure[MAX_RUN / NVFP4_BLOCK];
    size_t found = 0;
    if (kernels->nvfp4_search && walk->scale == MXCVT_E4M3 && is_safe_scale(rule.tensor_scale))
        found = kernels->nvfp4_search(unsure, run->scales, factors, maxima, run->src, run->count,
                                      &rule);
    else
        kernels->search(run->scales, factors, run->src, run->count, block_shift, &rule);

    for (size_t i = 0; i < found; i += BATCH) {
        const size_t batch = MIN(found - i, BATCH);
        if (walk->wide == MXCVT_F32)
            search_listed(kernels, run->scales, factors, run->src, NVFP4_BLOCK * sizeof(float),
                          unsure + i, batch, &rule);
        else
            search_listed(kernels, run->scales, factors, run->src, NVFP4_BLOCK * sizeof(uint16_t),
                          unsure + i, batch, &rule);
    }
    rule.subnormal = walk->scale_rule == MXCVT_SCALE_SEARCH_SUBNORMAL;
    if (rule.subnormal)
        kernels->search(run->scales, factors, run->src, run->count, block_shift, &rule);
}
