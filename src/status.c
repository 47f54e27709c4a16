/* The library's messages. */
#include "core/common.h"

static const char *const texts[] = {
    [MXCVT_OK] = "success",
    [MXCVT_ERROR_NULL_POINTER] = "a required pointer is null",
    [MXCVT_ERROR_RESERVED] = "a reserved field is not zero: clear the struct before filling it",
    [MXCVT_ERROR_FORMAT_NAME] = "unknown format name",
    [MXCVT_ERROR_WIDE_TYPE] = "the high-precision type must be f32, f16 or bf16; f64 can only be "
                              "read, and not by packed-8",
    [MXCVT_ERROR_ELEMENT_TYPE] = "the element type must be FP8, FP6, FP4 or, with a scale, int8",
    [MXCVT_ERROR_CONVERT_TYPE] =
        "a cast needs two float types: int8 is not one, and e8m0 and f64 can only be read",
    [MXCVT_ERROR_SCALE_TYPE] = "the scale type must be e8m0, none, e4m3 (for e2m1 elements), or "
                               "f32, f16 or bf16 (for FP8 elements)",
    [MXCVT_ERROR_BLOCK_SHAPE] =
        "the block shape does not suit the scale type: e8m0, f32, f16 and bf16 scales take 1 x N, "
        "N x 1 and "
        "N x N, where N is 1 or a power of two from 8 to 256; the last three also take 1 x all and "
        "all x all; e4m3 takes 1 x 16 and 16 x 16",
    [MXCVT_ERROR_PACKING] = "unknown or unsuitable packing: high-first is for FP4, and GGUF for "
                            "mxfp4 with a multiple of 32 columns or nvfp4 with one of 64",
    [MXCVT_ERROR_SCALE_LAYOUT] = "unknown or unsuitable scale layout: cuBLAS and CDNA4 are for "
                                 "separate one-byte scales of 1 x N blocks",
    [MXCVT_ERROR_ROUNDING] = "unknown rounding mode",
    [MXCVT_ERROR_OVERFLOW_MODE] =
        "unknown or unsuitable overflow mode: quantizing with computed scales always saturates",
    [MXCVT_ERROR_SCALE_RULE] =
        "unknown or unsuitable scale rule: floor, ceil, rceil and even are for e8m0 scales, amax "
        "for the others, search for FP4 in 1 x N blocks rounded to nearest, search_subnormal for "
        "nvfp4 so rounded, and given for separate scales; calibration always searches, and rounds "
        "to nearest",
    [MXCVT_ERROR_SCALE_VALUE] = "a given scale, tensor scale or amax is not positive and finite",
    [MXCVT_ERROR_TENSOR_SCALE] = "a tensor scale was given, but only nvfp4 has one",
    [MXCVT_ERROR_ISA] = "the requested instruction set is unknown, or is not supported by this "
                        "CPU or this build",
    [MXCVT_ERROR_ISA_ENVIRONMENT] = "MXCVT_ISA names an instruction set that is unknown, or is not "
                                    "supported by this CPU or this build",
    [MXCVT_ERROR_ROW_STRIDE] = "the row stride is less than the number of columns",
    [MXCVT_ERROR_TOO_LARGE] = "the array is too large: its size overflows",
    [MXCVT_ERROR_SHORT_BUFFER] =
        "a buffer is too small: see the tensor's data_size and scales_size",
    [MXCVT_ERROR_OVERLAP] = "an output overlaps another buffer",
    [MXCVT_ERROR_TENSOR_GEOMETRY] =
        "the tensor's sizes do not match its format and shape: call mxcvt_tensor_init",
    [MXCVT_ERROR_RANDOM_WORDS] = "random words are only for FP8 types",
    [MXCVT_ERROR_SCALE_BYTE] = "scale_byte must be 0, 1, 2 or 3",
    [MXCVT_ERROR_TENSOR_MISMATCH] =
        "repacking changes only the packing and the scale layout: the "
        "tensors' shapes and types must be the same, and the new blocks "
        "the old ones or single rows of them",
    [MXCVT_ERROR_CALIBRATION] = "calibration is for FP4 and FP6 in blocks of 1 x 16 or 1 x 32, and "
                                "for the row length and block that it was made for",
    [MXCVT_ERROR_STATISTICS] =
        "unusable statistics: they must be finite, no mean square may be negative or far below the "
        "sum of its factors' squares, and the rank is at most 128",
    [MXCVT_ERROR_VALUE_RANGE] = "calibrated rounding needs finite values of magnitude below 2^32",
    [MXCVT_ERROR_OUT_OF_MEMORY] = "out of memory",
    [MXCVT_ERROR_ROW_RANGE] = "a row is outside the tensor",
    [MXCVT_ERROR_SHARED_SCALE] =
        "these rows share a scale with others, and cannot change it: write taller blocks whole, "
        "and give the tensor its own scale first (under the least one, as zeros get, no row may "
        "clip)",
};

const char *mxcvt_status_text(mxcvt_status status) {
    return (unsigned)status < COUNT_OF(texts) ? texts[status] : "unknown status";
}
