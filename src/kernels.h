/* The table of kernels that the tiers fill in.
 *
 * Kernels know nothing of threads, errors or shapes. They take a run of elements whose count is a
 * multiple of RUN_STEP and of the block size, up to MAX_RUN, and touch exactly that much of the
 * wide and the packed array. Arrays with an entry per block are the driver's scratch: they have
 * SLACK spare entries, so that kernels may read and write them in whole vectors.
 */
#ifndef MXCVT_KERNELS_H
#define MXCVT_KERNELS_H

#include "types.h"

enum {
    RUN_STEP = 64,
    MAX_RUN = 4096,
    SLACK = 64,
    ONE_BLOCK = 30, /* as a block_shift: the whole run shares a scale */
    ROUNDING_COUNT = 3,
};

/* How elements are stored and scaled. Constant during a call. */
typedef struct Codec {
    const TypeInfo *element; /* in a cast, the wide type written */
    unsigned stored_bits;    /* the element's, or 8 for one code in each byte */
    unsigned block_shift;    /* element i belongs to block i >> block_shift */
    bool high_first;
    bool saturate;
    bool divide; /* encoding divides by the factors, instead of multiplying */
    bool scaled; /* false in a plain cast, whose factor is 1 and whose NaNs keep their sign */
    bool stream; /* decoding should bypass the cache */
} Codec;

/* How a block's scale follows from its maximum. */
typedef struct ScaleRule {
    const TypeInfo *element, *scale;
    uint32_t carry;     /* E8M0: added to the maximum's bits, it carries if the code is raised */
    float tensor_scale; /* NVFP4's, or 1 */
    bool divide;        /* as in Codec */
} ScaleRule;

/* Raises maxima[b] to the f32 bits of block b's largest magnitude. */
typedef void MaximaKernel(uint32_t *maxima, const uint8_t *src, size_t count, unsigned block_shift);

/* Chooses scales: `stored` gets their codes, and `factors` what encoding applies. */
typedef void ScalesKernel(uint8_t *stored, float *factors, const uint32_t *maxima, size_t blocks,
                          const ScaleRule *rule);

/* Improves the scales and factors that a ScalesKernel chose for FP4. */
typedef void SearchKernel(uint8_t *stored, float *factors, const uint8_t *src, size_t count,
                          unsigned block_shift, const ScaleRule *rule);

/* A block whose factor is NaN is written as zeros. Only stochastic rounding reads `noise`. */
typedef void EncodeKernel(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const uint16_t *noise, const Codec *codec);

typedef void DecodeKernel(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const Codec *codec);

/* From one wide type to another. */
typedef void CastKernel(uint8_t *dst, const uint8_t *src, size_t count, const uint16_t *noise,
                        const Codec *codec);

typedef struct WideKernels {
    MaximaKernel *maxima;
    SearchKernel *search;
    EncodeKernel *encode[ROUNDING_COUNT];
    DecodeKernel *decode;
    CastKernel *cast[ROUNDING_COUNT];
} WideKernels;

typedef struct Kernels {
    mxcvt_isa isa;
    WideKernels wide[WIDE_TYPE_COUNT]; /* by the wide type read, or written by decode */
    ScalesKernel *e8m0_scales, *float_scales;
    void (*expand_e8m0)(float *values, const uint8_t *codes, size_t count);
    /* values[i] = numerator / values[i], kept finite. */
    void (*reciprocals)(float *values, size_t count, float numerator);
    /* Two 16-bit words for each counter; see noise.h. */
    void (*noise)(uint16_t *noise, size_t pairs, uint32_t first_pair, uint64_t key);
} Kernels;

static inline const WideKernels *kernels_for(const Kernels *kernels, mxcvt_type wide) {
    return &kernels->wide[wide - MXCVT_F32];
}

/* The candidates of a search, as steps from the default's code. One must beat the default's error
 * by more than rounding in the sums could explain. */
enum { SEARCH_E4M3_BELOW = 2, SEARCH_E4M3_ABOVE = 6, E4M3_MIN_NORMAL_CODE = 0x08 };
#define SEARCH_MARGIN (1 - 0x1p-16F)

#endif
