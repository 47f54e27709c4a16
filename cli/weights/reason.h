/* Why a weight is not quantized, or cannot keep its codes. --json gives these names in lower case,
 * so they may not change. */
#pragma once

/* clang-format off */
#define REASONS(X) \
    /* What the module is. These come first, in the order in which names are tried for them. */ \
    X(EMBEDDING, "an embedding") \
    X(OUTPUT_HEAD, "an output head") \
    X(TASK_HEAD, "a classifier's head") \
    X(NORM, "a norm") \
    X(BIAS, "a bias") \
    X(DECAY_RATE, "a decay rate") \
    X(ROUTER, "a router") \
    X(TOWER, "a vision or audio tower") \
    X(TIED_OUTPUT_HEAD, "a tied output head") \
    X(OUTSIDE_BLOCKS, "outside the repeated blocks") \
    X(UNKNOWN_MODULE, "not known to be a projection") \
    X(NOT_A_LINEAR, "not a Linear's weight") \
    /* Its type and shape. */ \
    X(UNDECODED_TYPE, "in a type of llama.cpp's that mxcvt does not decode") \
    X(NOT_FLOAT, "not f32, f16, bf16 or FP8") \
    X(NOT_A_MATRIX, "not a matrix") \
    X(EMPTY_TENSOR, "empty") \
    X(LONG_ROWS, "rows of over 2^20 elements") \
    X(RAGGED_BLOCKS, "the block size does not divide its rows") \
    X(RAGGED_TILES, "engines need whole tiles of 128 x 128") \
    X(FEW_ROWS, "too few rows for the Marlin kernel") \
    /* Experts. */ \
    X(UNKNOWN_EXPERTS, "experts that no engine is known to load quantized") \
    X(EXPERTS_FORMAT, "experts that no engine loads in this format") \
    X(EXPERTS_ACTIVATIONS, "experts that no engine loads in this format without activations") \
    X(EXPERTS_LAYOUT, "experts that engines load only in mxfp4, in the gpt-oss layout") \
    X(NOT_EXPERTS, "this layout quantizes only experts") \
    /* What an engine does with it. */ \
    X(BUILT_UNQUANTIZED, "an engine loads it only unquantized") \
    X(BUILT_UNQUANTIZED_IN_LAYOUT, "SGLang loads it only unquantized in this layout") \
    X(CHUNKED_BY_HEAD, "engines sort its rows only if it is unquantized, or fp8_block in the fp8 layout") \
    X(CONCATENATED, "an engine cannot join its tensor scale to a sibling's") \
    X(REORDERED_ROWS, "an engine reorders its rows, and this format shares scales between rows") \
    X(READ_UNPACKED, "an engine needs its plain shape, which FP4 and FP6 change") \
    X(TRANSFORMERS_CUTS, "transformers splits it while loading, which breaks its scales") \
    X(MLX_CHANGES, "mlx-lm changes it while loading, which breaks its scales") \
    X(LLAMA_CPP_UNQUANTIZED, "llama.cpp needs it unquantized") \
    X(TIED_EMBEDDING, "an embedding that is tied to the output, which llama.cpp refuses in nvfp4") \
    X(COMFYUI_UNQUANTIZED, "ComfyUI needs it unquantized") \
    X(COMFYUI_DETECTS, "ComfyUI detects the model by its shape") \
    X(OWN_INPUT_SCALE, "has an input_scale of its own") \
    /* The command line. */ \
    X(SKIPPED, "--skip") \
    X(NOT_IN_ONLY, "not in --only") \
    X(NOT_IN_SET, "not in --set") \
    X(NOT_QUANTIZED, "not quantized") \
    X(KEPT_QUANTIZED, "kept quantized as it is") \
    X(FUSED_WITH_SKIPPED, "fused with a weight that is skipped") \
    X(UNQUANTIZED_IN_REFERENCE, "not quantized in the reference") \
    X(TYPE_OF_REFERENCE, "the reference has it in a type that mxcvt does not write") \
    X(NOT_IN_REFERENCE, "not in the reference") \
    /* Tensors that are no weights. */ \
    X(CACHE_SCALE, "a scale of the KV cache") \
    X(CALIBRATED_SCALE, "a calibrated scale") \
    X(FROM_REFERENCE, "a scale or a marker of the reference") \
    /* Codes that cannot be kept. */ \
    X(FORMAT_NOT_IN_LAYOUT, "this layout lacks its format") \
    X(OTHER_AXIS, "this layout's blocks run along its other axis") \
    X(OTHER_BLOCKS, "this layout's elements or blocks are of another kind") \
    X(CUT_TILES, "this layout would cut its tiles") \
    X(NO_TENSOR_SCALE, "this layout has no place for its tensor scale") \
    X(INFINITE_TENSOR_SCALE, "its tensor scale would not be finite in this layout") \
    X(SEVERAL_TENSOR_SCALES, "this layout has one scale for matrices that have one each") \
    X(FUSED_WITH_OTHER_SCALE, "engines fuse it with a weight that has another tensor scale") \
    X(FUSED_WITH_OTHER_FORMAT, "engines fuse it with a weight that is not in its format") \
    X(SCALES_PAST_MARLIN, "its block scales span more than the Marlin kernel reads")
/* clang-format on */

#define AS_ENUM(name, text) name,
#define AS_NAME(name, text) #name,
#define AS_TEXT(name, text) text,
typedef enum Reason { NO_REASON, REASONS(AS_ENUM) } Reason;

static inline const char *reason_name(Reason reason) {
    static const char *const names[] = {"", REASONS(AS_NAME)};
    return names[reason];
}

static inline const char *reason_text(Reason reason) {
    static const char *const texts[] = {"", REASONS(AS_TEXT)};
    return texts[reason];
}
