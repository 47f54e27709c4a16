/* libmxcvt converts arrays between f32, f16, bf16 and FP8, FP6, FP4, with or without block scales.
 *
 *     mxcvt_format format;
 *     mxcvt_tensor q;
 *     mxcvt_format_from_name(&format, "mxfp4");
 *     mxcvt_tensor_init(&q, &format, rows, cols);
 *     q.data = malloc(q.data_size);
 *     q.scales = malloc(q.scales_size);
 *     mxcvt_quantize(&q, weights, MXCVT_BF16, NULL);
 *
 * These hold for every function:
 *
 * - The bytes written are the same on every instruction set, at every thread count and in every
 *   floating-point mode. The caller's mode and exception flags are left as they were.
 * - Arguments are checked first: after an error, nothing has been written.
 * - Buffers belong to the caller and need no alignment or padding. One of no bytes may be NULL.
 *   An output that overlaps another buffer is refused.
 * - Any number of threads may call at once. A call uses less than 32 KiB of stack, or 48
 *   if it is calibrated.
 * - Every struct ends in reserved space that must be zero. A zero field means its default, and NULL
 *   options mean all defaults.
 *
 * docs/numerics.md defines each result, and docs/formats.md lists what may be combined.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef MXCVT_H
#define MXCVT_H

#include <stddef.h>
#include <stdint.h>

/* Of this header. mxcvt_version() gives the library's. */
#define MXCVT_VERSION_MAJOR 1
#define MXCVT_VERSION_MINOR 2
#define MXCVT_VERSION_PATCH 0

#if defined __GNUC__ && !defined _WIN32
#define MXCVT_API __attribute__((visibility("default")))
#else
#define MXCVT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors --------------------------------------------------------------------------------- */

/* Later versions may add codes. */
typedef enum mxcvt_status {
    MXCVT_OK = 0,
    MXCVT_ERROR_NULL_POINTER,
    MXCVT_ERROR_RESERVED,        /* reserved space is not zero */
    MXCVT_ERROR_FORMAT_NAME,     /* not one that mxcvt_format_name lists */
    MXCVT_ERROR_WIDE_TYPE,       /* not F32, F16, BF16 or, to be read, F64 */
    MXCVT_ERROR_ELEMENT_TYPE,    /* not FP8, FP6, FP4 or, with a scale, INT8 */
    MXCVT_ERROR_CONVERT_TYPE,    /* not a type that mxcvt_convert reads or writes */
    MXCVT_ERROR_SCALE_TYPE,      /* unknown, or not for this element */
    MXCVT_ERROR_BLOCK_SHAPE,     /* not for this scale type */
    MXCVT_ERROR_PACKING,         /* unknown, or not for this format and shape */
    MXCVT_ERROR_SCALE_LAYOUT,    /* unknown, or not for this format */
    MXCVT_ERROR_ROUNDING,        /* unknown */
    MXCVT_ERROR_OVERFLOW_MODE,   /* unknown, or nonfinite with computed scales */
    MXCVT_ERROR_SCALE_RULE,      /* unknown, or not for this format and rounding */
    MXCVT_ERROR_SCALE_VALUE,     /* a given scale or amax is not positive and finite */
    MXCVT_ERROR_TENSOR_SCALE,    /* given for a format that has none */
    MXCVT_ERROR_ISA,             /* options.isa is unknown or cannot run here */
    MXCVT_ERROR_ISA_ENVIRONMENT, /* the MXCVT_ISA variable is unknown or cannot run here */
    MXCVT_ERROR_ROW_STRIDE,      /* less than cols */
    MXCVT_ERROR_TOO_LARGE,       /* a size overflows */
    MXCVT_ERROR_SHORT_BUFFER,    /* data_size or scales_size is too small */
    MXCVT_ERROR_OVERLAP,
    MXCVT_ERROR_TENSOR_GEOMETRY, /* the format or shape changed after mxcvt_tensor_init */
    MXCVT_ERROR_RANDOM_WORDS,    /* given for a type other than FP8 */
    MXCVT_ERROR_SCALE_BYTE,      /* more than 3 */
    MXCVT_ERROR_TENSOR_MISMATCH, /* two tensors differ in shape, types or block */
    MXCVT_ERROR_CALIBRATION,     /* not for this format, or made for other rows or blocks */
    MXCVT_ERROR_STATISTICS,      /* not finite, not consistent, or of too high a rank */
    MXCVT_ERROR_VALUE_RANGE,     /* calibrated rounding met NaN, Inf or a magnitude from 2^32 up */
    MXCVT_ERROR_OUT_OF_MEMORY,
    MXCVT_ERROR_ROW_RANGE,   /* a row that the tensor lacks */
    MXCVT_ERROR_SHARED_SCALE /* writing these rows would change a scale that others have too */
} mxcvt_status;

/* The cause, in one line. Never NULL. */
MXCVT_API const char *mxcvt_status_text(mxcvt_status status);

/* ---- Types and formats ---------------------------------------------------------------------- */

typedef enum mxcvt_type {
    MXCVT_NONE = 0,
    /* The high-precision types, which this header calls wide. */
    MXCVT_F32,
    MXCVT_F16,
    MXCVT_BF16,
    /* The element types, with their largest values. */
    MXCVT_E4M3,     /* FP8: 448, with NaN */
    MXCVT_E5M2,     /* FP8: 57344, with Inf and NaN */
    MXCVT_E4M3FNUZ, /* FP8: 240, with NaN in place of -0 */
    MXCVT_E5M2FNUZ, /* FP8: 57344, with NaN in place of -0 */
    MXCVT_E2M3,     /* FP6: 7.5 */
    MXCVT_E3M2,     /* FP6: 28 */
    MXCVT_E2M1,     /* FP4: 6 */
    MXCVT_INT8,     /* MXINT8's element, a signed byte over 64: 127/64 */
    /* The MX scale: code c is 2^(c - 127), and 255 is NaN. */
    MXCVT_E8M0,
    /* It can be read as the wide types are, except by packed-8, and is rounded once. */
    MXCVT_F64
} mxcvt_type;

/* How codes fill the bytes of a row. Every row starts on a byte. */
typedef enum mxcvt_packing {
    MXCVT_PACK_LOW_FIRST,  /* a little-endian bit stream: two FP4 in a byte, four FP6 in three */
    MXCVT_PACK_HIGH_FIRST, /* FP4, with the even element in the high nibble */
    MXCVT_PACK_BYTES,      /* one code in the low bits of each byte */
    MXCVT_PACK_GGUF        /* MXFP4 or NVFP4 in llama.cpp's blocks, which hold the scales too */
} mxcvt_packing;

/* The order of the scales. The GPU layouts are for one-byte scales of 1 x N blocks. */
typedef enum mxcvt_scale_layout {
    MXCVT_SCALES_ROW_MAJOR,
    MXCVT_SCALES_CUBLAS, /* NVIDIA's tiles of 128 x 4 scales */
    MXCVT_SCALES_CDNA4   /* AMD's tiles of 32 x 8 scales */
} mxcvt_scale_layout;

/* As block_rows or block_cols: the block spans that whole axis. */
#define MXCVT_WHOLE_AXIS UINT32_MAX

/* How a quantized matrix is stored. Blocks start afresh in each row; one at an edge is shorter. */
typedef struct mxcvt_format {
    mxcvt_type element;
    mxcvt_type scale; /* E8M0; E4M3, under a tensor scale; a wide type; or NONE, a plain cast */
    uint32_t block_rows, block_cols; /* the elements that share a scale; by default 1 x 32 */
    mxcvt_packing packing;
    mxcvt_scale_layout scale_layout;
    uint32_t reserved[6];
} mxcvt_format;

/* Fills in one of mxfp8, mxfp8_e5m2, mxfp6, mxfp6_e3m2, mxfp4, mxint8, nvfp4, fp8_tensor,
 * fp8_channel and fp8_block. The fields may then be changed. */
MXCVT_API mxcvt_status mxcvt_format_from_name(mxcvt_format *format, const char *name);

/* Lists the named formats; NULL past the last. */
MXCVT_API const char *mxcvt_format_name(size_t index);

/* "bf16", "e4m3" and so on; NULL for an unknown type. */
MXCVT_API const char *mxcvt_type_name(mxcvt_type type);

/* A quantized matrix in the caller's memory. For more dimensions, fold the leading ones into
 * rows. */
typedef struct mxcvt_tensor {
    mxcvt_format format;
    size_t rows, cols;
    void *data, *scales;
    size_t data_size, scales_size;            /* bytes; may be more than mxcvt_tensor_init set */
    size_t row_bytes, scale_rows, scale_cols; /* as stored, padding included; read only */
    float tensor_scale;                       /* NVFP4's second level, a multiplier; otherwise 1 */
    uint32_t reserved[7];
} mxcvt_tensor;

/* Checks the format and sets every field. data and scales are left NULL, for the caller to point at
 * buffers of data_size and scales_size bytes. */
MXCVT_API mxcvt_status mxcvt_tensor_init(mxcvt_tensor *tensor, const mxcvt_format *format,
                                         size_t rows, size_t cols);

/* ---- Options -------------------------------------------------------------------------------- */

typedef enum mxcvt_rounding {
    MXCVT_ROUND_NEAREST, /* ties to even */
    MXCVT_ROUND_ZERO,
    MXCVT_ROUND_STOCHASTIC /* a function of seed and first_index + the element's row-major index */
} mxcvt_rounding;

/* What becomes of Inf, and of a value that rounds past the largest. FP6, FP4 and INT8 always
 * saturate. */
typedef enum mxcvt_overflow {
    MXCVT_OVERFLOW_DEFAULT,  /* saturate into element types, nonfinite into wide types */
    MXCVT_OVERFLOW_SATURATE, /* the largest finite value */
    MXCVT_OVERFLOW_NONFINITE /* Inf if the type has it, else NaN */
} mxcvt_overflow;

/* How a block's scale is chosen. FLOOR to EVEN round the block's largest magnitude to a power of
 * two, for E8M0 scales. */
typedef enum mxcvt_scale_rule {
    MXCVT_SCALE_DEFAULT, /* floor for E8M0 scales, amax for the others */
    MXCVT_SCALE_FLOOR,   /* down, as the OCP specification does; the largest values may clip */
    MXCVT_SCALE_CEIL,    /* up */
    MXCVT_SCALE_RCEIL,   /* up only where a value would clip */
    MXCVT_SCALE_EVEN,    /* down, after rounding to the element's precision */
    MXCVT_SCALE_AMAX,    /* the block's largest magnitude over the element type's */
    MXCVT_SCALE_SEARCH,  /* the least squared error; for FP4 in 1 x N blocks, rounded to nearest */
    MXCVT_SCALE_GIVEN,   /* the caller has filled the tensor's scales and tensor_scale */
    /* NVFP4's search, among the subnormal scales too: for files whose tensor scale must be 1 */
    MXCVT_SCALE_SEARCH_SUBNORMAL
} mxcvt_scale_rule;

typedef enum mxcvt_isa {
    MXCVT_ISA_AUTO,
    MXCVT_ISA_SCALAR,
    MXCVT_ISA_PORTABLE, /* the NEON kernels, compiled for another CPU */
    MXCVT_ISA_NEON,
    MXCVT_ISA_AVX2,     /* with F16C and BMI2 */
    MXCVT_ISA_AVX512,   /* F, BW, DQ and VL */
    MXCVT_ISA_AVX512ICL /* and VBMI, VBMI2, VNNI and GFNI: Ice Lake, Zen 4 and later */
} mxcvt_isa;

/* Does parts [begin, end) of a call's work. */
typedef void mxcvt_task(void *argument, size_t begin, size_t end);

/* The caller's own threads, which a call uses in place of starting some. It does so from 256
 * Ki elements, where starting threads needs 4 Mi.
 *
 * parallel_for must call task(argument, begin, end) on ranges that cover [0, count) just once, and
 * return when all have. It may use any threads, the calling one among them, in any order. It must
 * not throw. One call of the library may use it several times, or not at all. */
typedef struct mxcvt_pool {
    void (*parallel_for)(void *context, size_t count, mxcvt_task *task, void *argument);
    void *context;
    uint64_t reserved[2];
} mxcvt_pool;

/* A function ignores valid options that it has no use for, so one set serves a round trip. */
typedef struct mxcvt_options {
    mxcvt_rounding rounding;
    mxcvt_overflow overflow;
    mxcvt_scale_rule scale_rule;
    mxcvt_isa isa;      /* one that cannot run is an error, never a fallback */
    uint32_t threads;   /* at most this many, all joined on return; 0: one, or all of a pool */
    float amax;         /* of a larger whole that shares the tensor-level scale; 0: measure it */
    float tensor_scale; /* NVFP4: use this one, instead of deriving it from amax */
    uint64_t seed, first_index; /* of stochastic rounding */
    size_t row_stride;          /* of the wide matrix, in elements; 0: cols */
#if UINTPTR_MAX == UINT32_MAX
    uint32_t unused; /* keeps the next field out of what some compilers left as padding */
#endif
    const mxcvt_pool *pool; /* or NULL */
    uint64_t reserved[5];
} mxcvt_options;

/* ---- Conversions ---------------------------------------------------------------------------- */

/* Quantizes the row-major wide matrix `src`. Writes dst's data, scales and tensor_scale, padding
 * included. Whatever shares a computed scale with a NaN or an Inf will decode as NaN. */
MXCVT_API mxcvt_status mxcvt_quantize(mxcvt_tensor *dst, const void *src, mxcvt_type src_type,
                                      const mxcvt_options *options);

/* The reverse. It honours options.overflow and always rounds to nearest. */
MXCVT_API mxcvt_status mxcvt_dequantize(void *dst, mxcvt_type dst_type, const mxcvt_tensor *src,
                                        const mxcvt_options *options);

/* Copies src's codes, scales and tensor_scale into dst's packing and scale layout, padding
 * included. Nothing is rounded, so the two must otherwise have the same format and shape; but dst's
 * blocks may be single rows of src's, as 1 x 16 are of 16 x 16. */
MXCVT_API mxcvt_status mxcvt_repack(mxcvt_tensor *dst, const mxcvt_tensor *src,
                                    const mxcvt_options *options);

/* Casts a flat array between any two float types, without scales. FP6 and FP4 are packed low
 * first, in (count * bits + 7) / 8 bytes. E8M0 and F64 can be read but not written. */
MXCVT_API mxcvt_status mxcvt_convert(void *dst, mxcvt_type dst_type, const void *src,
                                     mxcvt_type src_type, size_t count,
                                     const mxcvt_options *options);

/* The largest magnitude in a flat wide array: NaN if it holds one, and 0 if it is empty. That of
 * f64 is rounded to odd, as quantizing sees it. */
MXCVT_API mxcvt_status mxcvt_amax(float *amax, const void *src, mxcvt_type src_type, size_t count,
                                  const mxcvt_options *options);

/* The GPU's packed-8 instructions. `scales`, `random` and `scale_words` hold (count + 7) / 8
 * entries, one for each group of 8 elements. Elements are packed as by mxcvt_convert.
 *
 * Encoding divides by the power of two that a scale's exponent field names as an E8M0 code; 255
 * gives zeros. `random` may be NULL; if not, its words drive stochastic rounding to an FP8 type, in
 * place of options.rounding. */
MXCVT_API mxcvt_status mxcvt_pk8_encode(void *dst, mxcvt_type dst_type, const void *src,
                                        mxcvt_type src_type, size_t count, const float *scales,
                                        const uint32_t *random, const mxcvt_options *options);

/* Decoding multiplies by the E8M0 code in byte `scale_byte` (0 is bits 7:0) of a group's word. */
MXCVT_API mxcvt_status mxcvt_pk8_decode(void *dst, mxcvt_type dst_type, const void *src,
                                        mxcvt_type src_type, size_t count,
                                        const uint32_t *scale_words, unsigned scale_byte,
                                        const mxcvt_options *options);

/* ---- Some of a tensor's rows ---------------------------------------------------------------- */

/* For embedding tables, KV caches and streaming. These calls take any format, and cost in
 * proportion to the rows. The wide matrix holds just those, in their order. */

/* `count` rows from `first` on; or, with indices, the rows first + indices[i]. Those may repeat,
 * but not be negative. A NULL in place of this struct means all rows. */
typedef struct mxcvt_rows {
    size_t first, count;
    const int64_t *indices;
    uint64_t reserved[3];
} mxcvt_rows;

/* Gives the rows the bytes that mxcvt_quantize would, and leaves the others alone, so threads may
 * write different rows at once. Of a row that repeats, the last stands.
 *
 * A scale of the whole tensor is read, not chosen: NVFP4's tensor_scale, or the one in `scales`.
 * Set it first, or by one mxcvt_quantize with options.amax; options that imply another are refused.
 * Taller blocks are written whole, by a band, unless their scales are given. */
MXCVT_API mxcvt_status mxcvt_quantize_rows(const mxcvt_tensor *dst, const mxcvt_rows *rows,
                                           const void *src, mxcvt_type src_type,
                                           const mxcvt_options *options);

MXCVT_API mxcvt_status mxcvt_dequantize_rows(void *dst, mxcvt_type dst_type,
                                             const mxcvt_tensor *src, const mxcvt_rows *rows,
                                             const mxcvt_options *options);

/* As mxcvt_repack, between equally many rows. Unless dst_rows is NULL, a scale of the whole tensor
 * must be the same in both already. */
MXCVT_API mxcvt_status mxcvt_repack_rows(mxcvt_tensor *dst, const mxcvt_rows *dst_rows,
                                         const mxcvt_tensor *src, const mxcvt_rows *src_rows,
                                         const mxcvt_options *options);

/* ---- Calibrated rounding -------------------------------------------------------------------- */

/* A weight matrix can be rounded for the least error in its layer's outputs, instead of in its own
 * values. The result is an ordinary tensor. */

#define MXCVT_MAX_RANK 128

/* Tables for one layer's inputs. Once made they are only read, so threads may share them. */
typedef struct mxcvt_calibration mxcvt_calibration;

/* Makes them for rows of `cols` weights, in FP4 or FP6 with blocks of 1 x 16 or 1 x 32. This is the
 * only function that allocates: about cols * (8 * rank + 140) bytes.
 *
 * mean_squares[j] is the mean of the square of input j, which weights the search for scales.
 * `factors` is a row-major matrix U of cols x rank, where UU' is the part of the inputs' second
 * moments that they share. With it, each weight makes up for the errors of those rounded before.
 * It may be NULL if rank is 0. Neither array is used after the call. */
MXCVT_API mxcvt_status mxcvt_calibration_create(mxcvt_calibration **calibration,
                                                const mxcvt_format *format, size_t cols,
                                                const float *mean_squares, const float *factors,
                                                size_t rank);

/* It takes NULL too. */
MXCVT_API void mxcvt_calibration_free(mxcvt_calibration *calibration);

/* As mxcvt_quantize, but it rounds to nearest and searches: the scale rule must be DEFAULT or a
 * search. A row's bytes depend on no other row, so bands that share options.amax may be streamed.
 */
MXCVT_API mxcvt_status mxcvt_quantize_calibrated(mxcvt_tensor *dst, const void *src,
                                                 mxcvt_type src_type,
                                                 const mxcvt_calibration *calibration,
                                                 const mxcvt_options *options);

/* ---- This machine --------------------------------------------------------------------------- */

/* Whether this build has kernels for the instruction set, and this CPU can run them. */
MXCVT_API int mxcvt_isa_supported(mxcvt_isa isa);

/* The best supported one, or the one that the environment variable MXCVT_ISA named at the first
 * call; AUTO if that one cannot run. */
MXCVT_API mxcvt_isa mxcvt_default_isa(void);

/* "avx2" and so on, as MXCVT_ISA spells it; NULL for an unknown value. */
MXCVT_API const char *mxcvt_isa_name(mxcvt_isa isa);

MXCVT_API const char *mxcvt_cpu_name(void);

/* "major.minor.patch" */
MXCVT_API const char *mxcvt_version(void);

#ifdef __cplusplus
}
#endif

#endif
