#include "search.h"

enum { BLOCK_SHIFT = 4, BLOCK = 1 << BLOCK_SHIFT, BATCH = 32 };

/* Gathers up to BATCH blocks, so that every lane of the search has one to work on. */
ALWAYS_INLINE void search_listed(const WideKernels *kernels, uint8_t *stored, float *factors,
                                 const uint8_t *src, size_t block_bytes, const uint16_t *list,
                                 size_t count, const ScaleRule *rule) {
    _Alignas(64) uint8_t blocks[BATCH * BLOCK * sizeof(float)];
    uint8_t codes[BATCH + SLACK];
    float gathered_factors[BATCH];
    const size_t padded = round_up(count, RUN_MULTIPLE / BLOCK);
    for (size_t i = 0; i < round_up(count, BATCH / 2); i++) {
        const size_t b = list[MIN(i, count - 1)];
        memcpy(blocks + i * block_bytes, src + b * block_bytes, block_bytes);
        codes[i] = stored[b];
        gathered_factors[i] = factors[b];
    }
    kernels->search(codes, gathered_factors, blocks, padded * BLOCK, BLOCK_SHIFT, rule);
    for (size_t i = 0; i < count; i++) {
        stored[list[i]] = codes[i];
        factors[list[i]] = gathered_factors[i];
    }
}

void mxcvt_search(const WideKernels *kernels, uint8_t *stored, float *factors,
                  const uint32_t *maxima, const uint8_t *src, mxcvt_type wide, size_t count,
                  unsigned block_shift, const ScaleRule *rule) {
    if (!kernels->nvfp4_search || rule->scale != &mxcvt_types[MXCVT_E4M3] ||
        !is_safe_scale(rule->tensor_scale)) {
        kernels->search(stored, factors, src, count, block_shift, rule);
        return;
    }
    uint16_t unsure[MAX_RUN_BLOCKS];
    const size_t found = kernels->nvfp4_search(unsure, stored, factors, maxima, src, count, rule);
    for (size_t i = 0; i < found; i += BATCH) {
        const size_t batch = MIN(found - i, BATCH);
        if (wide == MXCVT_F32)
            search_listed(kernels, stored, factors, src, BLOCK * sizeof(float), unsure + i, batch,
                          rule);
        else
            search_listed(kernels, stored, factors, src, BLOCK * sizeof(uint16_t), unsure + i,
                          batch, rule);
    }
}
