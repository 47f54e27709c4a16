/* The table of kernels that the tiers fill in.
 *
 * Kernels know nothing of threads, errors or shapes. They take a run of elements whose count is a
 * multiple of RUN_MULTIPLE and of the block size, up to MAX_RUN and MAX_RUN_BLOCKS, and touch
 * exactly that much of the wide and the packed array. Arrays with an entry per block are the
 * driver's scratch: they have SLACK spare entries, so that kernels may read and write them in whole
 * vectors.
 */
#ifndef MXCVT_CORE_KERNELS_H
#define MXCVT_CORE_KERNELS_H

#include "feedback.h"

enum {
    RUN_MULTIPLE = 64,
    MAX_RUN = 4096,
    MAX_RUN_BLOCKS = 256,
    MIN_BLOCK_SIDE = 8, /* other than 1; the sides between are powers of two */
    MAX_BLOCK_SIDE = 256,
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
    bool stream; /* the output may bypass the cache */
} Codec;

/* How a block's scale follows from its maximum. */
typedef struct ScaleRule {
    const TypeInfo *element, *scale;
    uint32_t carry;     /* E8M0: added to the maximum's bits, it carries if the code is raised */
    float tensor_scale; /* NVFP4's, or 1 */
    bool divide;        /* as in Codec */
    bool subnormal;     /* a search tries E4M3's subnormal scales, and no others */
} ScaleRule;

/* Raises maxima[b] to the f32 bits of block b's largest magnitude. ONE_BLOCK may be longer than
 * MAX_RUN. */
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

/* Packed-8 to FP8. One word rounds a whole block, by as many of its low bits as f32 has more than
 * the element. */
typedef void WordsKernel(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                         const uint32_t *words, const Codec *codec);

/* It takes half a RUN_MULTIPLE too. */
typedef void DecodeKernel(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                          const Codec *codec);

/* From one wide type to another. */
typedef void CastKernel(uint8_t *dst, const uint8_t *src, size_t count, const uint16_t *noise,
                        const Codec *codec);

/* From any count of f64 to f32. */
typedef void NarrowKernel(uint8_t *dst, const uint8_t *src, size_t count);

/* ---- Shortcuts ----
 *
 * These slots may be NULL. They round to nearest, and give the bytes of the kernels above. One that
 * returns false has declined the run, whose outputs those must then write afresh. Those that divide
 * or paint need MIN_SHORTCUT_RUN elements, and the fused slot MIN_FUSED_RUN. */

enum {
    MIN_SHORTCUT_RUN = 128,
    MIN_FUSED_RUN = 512,
    MX_BLOCK_SHIFT = 5,
    MX_BLOCK = 1 << MX_BLOCK_SHIFT,
    ROW = 256, /* see shortcut/groups_tmpl.h */
};

/* A modest scale keeps all that matters among the normal numbers, where a power of two changes no
 * rounding. */
static inline bool is_safe_scale(float scale) { return scale >= 0x1p-100F && scale <= 0x1p100F; }

/* The codes of bf16 values over a divisor, as if the type had no subnormals and no largest value:
 * (exponent field + rebias) << mantissa_bits, plus a stair that `addends` give for the mantissa. */
typedef struct QuotientTable {
    uint8_t addends[16];
    int rebias;
} QuotientTable;

/* Whichever table a tier divides by, for one wide scale. */
typedef union Divisor {
    QuotientTable staircase;
    _Alignas(64) uint8_t classes[128];
} Divisor;

/* How many bytes on to prefetch, into the first-level cache and into the second. */
typedef struct Lookahead {
    size_t near, far;
} Lookahead;
enum { RUN_BYTES = 2 * MAX_RUN, FAR_AHEAD = 4 * RUN_BYTES };

/* Where FP4's codes change, for each mantissa of a scale. With the origin placed so that rows 4, 5
 * and 6 start just above 1.25, 2.5 and 5, no row holds more than one other threshold. Its place in
 * the row is that row's limit. */
typedef struct Thresholds {
    uint16_t origins[8];     /* for a scale whose exponent field is 0 */
    uint16_t low_limits[8];  /* a byte each for row 1, above 0.25, and row 3, at 0.75 */
    uint16_t high_limits[8]; /* for rows 4 and 5, at 1.75 and 3.5 */
} Thresholds;

/* Constant during a call; see plan.h. */
typedef struct Plan {
    Codec codec;
    ScaleRule rule;
    bool chooses_scales; /* else they are read; choosing needs blocks of 32, or NVFP4 */
    Thresholds thresholds;
    QuotientTable scale_codes; /* NVFP4's, from maxima */
    Lookahead lookahead;       /* for given scales, and for dividing */
} Plan;

/* A lut has the low bytes of some codes' values under one scale, and then their high bytes.
 * A short one is for a type's first codes; FP8's has mantissas and exponents instead. A long one is
 * for codes from 0x80 on. Those of FP8 are its negative ones, whose sign a positive code clears. */
enum { SHORT_LUT = 16, LONG_LUT = 128 };

/* The fused slot: maxima, scales and encoding in one. It saturates. */
typedef bool QuantizeShortcut(uint8_t *dst, uint8_t *stored, const uint8_t *src, size_t count,
                              const Plan *plan);

/* Likewise, for any number of MX blocks and with no plan. `carry` is as in ScaleRule. In a plain
 * cast, every scale is 1. */
typedef bool FewShortcut(uint8_t *dst, uint8_t *stored, const uint8_t *src, size_t blocks,
                         const Codec *codec, uint32_t carry);

/* Does NVFP4's search where that is easy. It lists the other blocks, which it leaves as they were,
 * and returns their number. */
typedef size_t SieveShortcut(uint16_t *unsure, uint8_t *stored, float *factors,
                             const uint32_t *maxima, const uint8_t *src, size_t count,
                             const ScaleRule *rule);

/* Encodes FP8 with a signed zero, in blocks of at least 128. It saturates. */
typedef bool DivideShortcut(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                            const Divisor *divisors, const Plan *plan);

/* Decodes blocks of 16 or more; of 32, with long luts. Block b's is at luts + offsets[b].
 */
typedef bool PaintShortcut(uint8_t *dst, const uint8_t *src, size_t count, const uint16_t *offsets,
                           const uint8_t *luts, const Codec *codec);

/* For blocks that are columns, of which these take a whole run's width. The scales that the first
 * chooses stand only if the fused slot accepts every row. */
typedef void ColumnScalesShortcut(uint8_t *stored, const uint8_t *src, size_t row_bytes,
                                  size_t rows, size_t count, const ScaleRule *rule);
typedef bool DecodeColumnsShortcut(uint8_t *dst, const uint8_t *src, size_t count,
                                   const uint8_t *stored, const Codec *codec);

/* ---- The table ---- */

typedef struct WideKernels {
    MaximaKernel *maxima;
    SearchKernel *search;
    EncodeKernel *encode[ROUNDING_COUNT];
    WordsKernel *encode_with_words;
    DecodeKernel *decode;
    CastKernel *cast[ROUNDING_COUNT];
    QuantizeShortcut *encode_mx, *encode_nvfp4;
    FewShortcut *encode_small;
    SieveShortcut *nvfp4_search;
    DivideShortcut *divide;
    PaintShortcut *decode_fp4_lut, *decode_fp8_lut; /* with short luts */
    PaintShortcut *decode_long_lut;
    ColumnScalesShortcut *column_scales;
    DecodeColumnsShortcut *decode_columns;
} WideKernels;

typedef struct Kernels {
    mxcvt_isa isa;
    WideKernels wide[WIDE_TYPE_COUNT]; /* by the wide type read, or written by decode */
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
    /* Two 16-bit words for each counter; see noise.h. */
    void (*noise)(uint16_t *noise, size_t pairs, uint32_t first_pair, uint64_t key);
    /* For x / divisor / second_divisor, which must be a normal f32 for x from 1 to 2. */
    void (*staircase)(QuotientTable *staircase, float divisor, float second_divisor,
                      const TypeInfo *type);
    void (*divisor)(Divisor *divisor, float value, const TypeInfo *type);
} Kernels;

static inline const WideKernels *kernels_for(const Kernels *kernels, mxcvt_type wide) {
    return &kernels->wide[wide - MXCVT_F32];
}

/* The candidates of a search, as steps from the default's code. One must beat the default's error
 * by more than rounding in the sums could explain. */
enum { SEARCH_E4M3_BELOW = 2, SEARCH_E4M3_ABOVE = 6 };
/* The subnormal ones are tried for blocks whose code is less than this. */
enum { SEARCH_SUBNORMAL_UNDER = 0x10 };
enum { E4M3_MIN_NORMAL_CODE = 0x08, E4M3_MAX_CODE = 0x7e, E8M0_ONE = 127 };
#define SEARCH_MARGIN (1 - 0x1p-16F)

#endif
