/* The table of kernels: all that the driver calls, and that a tier fills in.
 *
 * Kernels know nothing of threads, errors or shapes. Each takes a *run*: contiguous elements, whose
 * count is a multiple of RUN_MULTIPLE and of the block size, up to MAX_RUN and MAX_RUN_BLOCKS. It
 * touches exactly that much of the wide and the packed array. Arrays with an entry for each block
 * are the driver's scratch, and have SLACK spare entries, so kernels may use whole vectors on them.
 *
 * `scales` are the codes that are stored. `factors` are the floats that elements are multiplied or
 * divided by.
 */
#ifndef MXCVT_CORE_KERNELS_H
#define MXCVT_CORE_KERNELS_H

#include "feedback.h"

enum {
    RUN_MULTIPLE = 64,        /* the widest vector of bytes */
    MAX_RUN = 4096,           /* this run and the next fit in the first-level cache */
    MAX_RUN_BLOCKS = 256,     /* unless they are columns */
    MAX_COLUMN_BLOCKS = 1024, /* but a fast path that needs no factors takes MAX_RUN */
    MIN_BLOCK_SIDE = 8,       /* other than 1; the sides between are powers of two */
    MAX_BLOCK_SIDE = 256,
    SLACK = 64,
    ONE_BLOCK = 30, /* as a block_shift: the whole run shares a scale */
    MX_BLOCK_SHIFT = 5,
    MX_BLOCK = 1 << MX_BLOCK_SHIFT,
    NVFP4_BLOCK_SHIFT = 4,
    NVFP4_BLOCK = 1 << NVFP4_BLOCK_SHIFT,
    PK8_BLOCK_SHIFT = 3,
    PK8_BLOCK = 1 << PK8_BLOCK_SHIFT,
    ROUNDING_COUNT = 3,
};

enum { E4M3_MIN_NORMAL_CODE = 0x08, E4M3_MAX_CODE = 0x7e, E8M0_ONE = 127 };

/* The candidates of a search, counted from the default's code, as docs/numerics.md defines them.
 * One must beat the default's error by more than rounding in the sums could explain. */
enum { SEARCH_E4M3_BELOW = 2, SEARCH_E4M3_ABOVE = 6 };
#define SEARCH_MARGIN (1 - 0x1p-16F)
/* The subnormal scales are tried for blocks whose code is less than this. */
enum { SEARCH_SUBNORMAL_UNDER = 0x10 };

/* The random bits of stochastic rounding, which docs/numerics.md defines and which are frozen.
 * SEED_NOISE and then MIX_NOISE turn a pair's 32-bit counter, or a vector of them, into the noise
 * of its two elements. The key enters twice, so that two keys do not give shifted copies of one
 * sequence. */
#define NOISE_STRIDE 0x9e3779b9U
#define SEED_NOISE(counter, key) ((counter) * NOISE_STRIDE + (uint32_t)(key))
#define MIX_NOISE(word, key)                                                                       \
    do {                                                                                           \
        (word) = ((word) ^ (word) >> 16) * 0x21f0aaadU;                                            \
        (word) = (((word) ^ (word) >> 15) + (uint32_t)((key) >> 32)) * 0x735a2d97U;                \
        (word) ^= (word) >> 15;                                                                    \
    } while (0)

/* How elements are stored and scaled. Constant during a call. */
typedef struct Codec {
    const TypeInfo *element; /* in a cast to a wide type, that type */
    unsigned stored_bits;    /* the element's, or 8 for one code in each byte */
    unsigned block_shift;    /* element i belongs to block i >> block_shift */
    bool high_first;
    bool saturate;
    bool divide; /* encoding divides by the factors, instead of multiplying */
    bool scaled; /* false in a plain cast, whose factor is 1 and whose NaNs keep their sign */
    bool stream; /* the output may bypass the cache */
} Codec;

/* The largest factor, as f32 bits, under which decoding has nothing to saturate. No element passes
 * 2^(emax + 1), so no product with it overflows. */
static inline uint32_t largest_ordinary_factor(const Codec *codec, mxcvt_type wide) {
    const int headroom = max_exponent(&mxcvt_types[wide]) - max_exponent(codec->element) - 1;
    return codec->saturate ? (uint32_t)(127 + headroom) << 23 : F32_MAX;
}

/* How a block's scale follows from its maximum. */
typedef struct ScaleRule {
    const TypeInfo *element, *scale;
    uint32_t carry;     /* E8M0: added to the maximum's bits, it carries if the code is raised */
    float tensor_scale; /* NVFP4's, or 1 */
    bool divide;        /* as in Codec */
    bool subnormal;     /* a search tries E4M3's subnormal scales, and no others */
} ScaleRule;

/* ---- General kernels, which every tier has, and which take any data ---- */

/* Raises maxima[b] to the f32 bits of block b's largest magnitude. ONE_BLOCK may be longer than
 * MAX_RUN. */
typedef void MaximaKernel(uint32_t *maxima, const uint8_t *src, size_t count, unsigned block_shift);

/* `scales` may start where `maxima` does. */
typedef void ScalesKernel(uint8_t *scales, float *factors, const uint32_t *maxima, size_t blocks,
                          const ScaleRule *rule);

/* Improves the scales and factors that a ScalesKernel chose for FP4. */
typedef void SearchKernel(uint8_t *scales, float *factors, const uint8_t *src, size_t count,
                          unsigned block_shift, const ScaleRule *rule);

/* A block whose factor is NaN is written as zeros. Only stochastic rounding reads `noise`, which
 * has a uint16_t for each element. */
typedef void EncodeKernel(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const void *noise, const Codec *codec);

/* Its count may be any multiple of MX_BLOCK. */
typedef void DecodeKernel(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const Codec *codec);

/* From any count of f64 to f32. */
typedef void NarrowKernel(uint8_t *dst, const uint8_t *src, size_t count);

/* ---- Fast paths, which may be NULL. Each is explained in its file in simd/fast/. ----
 *
 * They give the general kernels' bytes. All but one round to nearest, and those that encode
 * saturate. */

/* Their loops have no tail, so a run must fill one pass. encode_mx and encode_nvfp4 need more. */
enum { MIN_FAST_RUN = 128, MIN_GROUPED_RUN = 512 };

/* A safe scale moves no element out of f32's normal numbers, and no f32 subnormal in among the
 * elements. Elements span 2^-17 to 2^16 and normal numbers 2^-126 to 2^127, so this has room. */
enum { SAFE_SCALE_MIN = (127 - 100) << 23, SAFE_SCALE_MAX = (127 + 100) << 23 };

static inline bool is_safe_scale(float scale) {
    return bits_of(scale) - SAFE_SCALE_MIN <= SAFE_SCALE_MAX - SAFE_SCALE_MIN;
}

/* See quotient_table_tmpl.h. */
typedef struct QuotientTable {
    uint8_t addends[16];
    int bias;
} QuotientTable;

/* Whichever table a tier's encode_fp8 divides by, for one scale. */
typedef union DivisorTable {
    QuotientTable quotients;
    _Alignas(64) uint8_t classes[128];
} DivisorTable;

/* See encode_nvfp4_tmpl.h. The arrays are by a scale's mantissa. */
typedef struct Nvfp4Tables {
    uint16_t offsets[8];
    uint16_t limits[2][2][8]; /* each half of the two words that Fp4Thresholds has */
    QuotientTable scale_codes;
} Nvfp4Tables;

/* A decode table has the low bytes of so many codes' values, and then their high bytes. */
enum { SHORT_LUT = 16, LONG_LUT = 128 };

/* How many bytes on to prefetch, into the first-level cache and into the second; or in a tier
 * that prefetches each line only once. */
typedef struct Lookahead {
    size_t near, far, only;
} Lookahead;

/* For runs of 16-bit elements that follow one another. */
#define NEXT_RUN ((Lookahead){2 * MAX_RUN, 8 * MAX_RUN, 4 * MAX_RUN})

/* Constant during a call. Decoders read only the codec. */
typedef struct Setup {
    Codec codec;
    ScaleRule rule;
    bool chooses_scales; /* else they are read; choosing needs MX's blocks, or NVFP4's */
    Lookahead lookahead;
    Nvfp4Tables nvfp4;
} Setup;

/* A run, with its blocks' scales in each form that some fast path reads. */
typedef struct Run {
    uint8_t *dst;
    const uint8_t *src;
    size_t count;
    uint8_t *scales;
    const float *factors;
    const DivisorTable *divisors;
    const uint8_t *luts;
    const uint16_t *lut_offsets; /* block b's table is at luts + lut_offsets[b] */
    const void *noise;           /* as for an EncodeKernel */
} Run;

/* It returns false to decline. The general kernels then write the run's outputs afresh. */
typedef bool FastKernel(const Run *run, const Setup *setup);

/* Searches the blocks that it can. It lists the others, which it leaves as they were, and returns
 * their number. */
typedef size_t ApproximateSearch(uint16_t *unsure, uint8_t *scales, float *factors,
                                 const uint32_t *maxima, const uint8_t *src, size_t count,
                                 const ScaleRule *rule);

/* The E8M0 scales of blocks that are columns, for any count of them from MIN_FAST_RUN up. */
typedef void ColumnScalesKernel(uint8_t *scales, const uint8_t *src, size_t row_bytes, size_t rows,
                                size_t count, const ScaleRule *rule);

/* Raises a row of the wide type to the largest magnitudes in its columns, likewise. */
typedef void ColumnMaximaKernel(uint8_t *maxima, const uint8_t *src, size_t row_bytes, size_t rows,
                                size_t count);

/* ---- The table ---- */

typedef struct WideKernels {
    MaximaKernel *maxima;
    SearchKernel *search;
    EncodeKernel *encode[ROUNDING_COUNT];
    EncodeKernel *cast[ROUNDING_COUNT]; /* to a wide type, with no factors */
    /* Packed-8 to FP8. Its noise is a uint32_t for each block, of which it uses as many low bits as
     * f32 has more than the element. */
    EncodeKernel *encode_with_words;
    DecodeKernel *decode;

    FastKernel *encode_mx, *encode_mx_stochastic, *encode_nvfp4, *encode_fp8, *encode_scaled,
        *encode_small;
    FastKernel *decode_fp4_lut, *decode_fp8_lut, *decode_long_lut, *decode_scaled, *decode_columns;
    ApproximateSearch *nvfp4_search;
    ColumnScalesKernel *column_scales;
    ColumnMaximaKernel *column_maxima;

    /* For encode_nvfp4 and encode_fp8. Each returns false if its kernel cannot take the scale. */
    bool (*nvfp4_tables)(Nvfp4Tables *tables, float tensor_scale);
    bool (*divisor_table)(DivisorTable *table, float divisor, const TypeInfo *element);
} WideKernels;

typedef struct Kernels {
    mxcvt_isa isa;
    WideKernels wide[WIDE_TYPE_COUNT]; /* by the wide type read, or written by a decoder */
    ScalesKernel *e8m0_scales, *float_scales;
    FeedbackKernel *feedback;
    /* Toward zero, with the last bit set if that was inexact. Rounding the result to two or more
     * bits fewer then gives what rounding the f64 would. */
    NarrowKernel *narrow_to_odd;
    void (*expand_e8m0)(float *values, const uint8_t *codes, size_t count);
    /* codes[i] is the byte from bit `shift` on of the caller's word i. Any count will do. */
    void (*pick_codes)(uint8_t *codes, const uint8_t *words, size_t count, unsigned shift);
    /* values[i] = numerator / values[i], kept finite. */
    void (*reciprocals)(float *values, size_t count, float numerator);
    /* Copies whole cache lines, past the cache if the tier can. */
    void (*stream)(uint8_t *dst, const uint8_t *src, size_t size);
    /* Two 16-bit words for each counter; see MIX_NOISE. */
    void (*noise)(uint16_t *noise, size_t pairs, uint32_t first_pair, uint64_t key);
} Kernels;

static inline const WideKernels *kernels_for(const Kernels *kernels, mxcvt_type wide) {
    return &kernels->wide[wide - MXCVT_F32];
}

#endif
