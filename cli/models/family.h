/* What is known of a family of models: the sum of its entries in data/. A member has the name of
 * its key, which docs/models.md describes. A leaf is the last part of a module's name. */
#pragma once

#include "fields.h"
#include "weights/reason.h"

enum Engine { VLLM = 1, SGLANG = 2, TRANSFORMERS = 4, MLX_LM = 8 };
enum { HF_ENGINES = VLLM | SGLANG | TRANSFORMERS, ENGINE_COUNT = 7 };
extern const char *const engine_keys[ENGINE_COUNT + 1]; /* by the number of their bit */

/* clang-format off */
#define TRAITS(X) \
    X(TIED_HEAD,) X(GPT_OSS_EXPERTS,) X(DECODE_FIRST,) X(EXPERTS_AS_LINEARS,) X(STACKED_EXPERTS,) \
    X(TRANSPOSED_STACKS,) X(INTERLEAVED_STACKS,) X(RENAMED_MODULES,) X(MLX_KEEPS_TENSORS,) \
    X(NO_FP8_CONVERSION,) X(FUSES_SHARED_EXPERTS,) X(SGLANG_PACKED_EXPERTS,) X(SGLANG_DROPS_SCALE_INV,) \
    X(SGLANG_READS_CACHE_SCALES,) X(SGLANG_DROPS_CACHE_SCALES,)
/* clang-format on */
typedef enum Trait { TRAITS(AS_ENUM) TRAIT_COUNT } Trait;

/* A stack of experts' matrices or biases. Its name ends in `suffix`; with `experts` there instead,
 * a number and one of the parts, it is the name of one expert's. */
typedef struct StackForm {
    const char *suffix, *experts, *parts[2];
    const char *partner; /* the suffix of the module's other stack of matrices */
} StackForm;

typedef struct Family {
    Bits engines, split_experts, quantized_head, traits;
    LIST(const char *) fused; /* each is an engine's leaf, and then the checkpoint's in it */
    StackForm *mlx_experts;   /* up to one without a suffix, or NULL */
    Texts projections, output_projections, down_projections, qkv_projections, gate_up_projections,
        query_key_projections, value_projections, replicated_projections, unnamed, containers,
        block_modules;
    Patterns roles[TOWER + 1]; /* by Reason */
    Patterns towers, conv1d, unquantized, unquantized_in_modelopt, unquantized_in_mlx,
        read_unpacked, reordered_rows, concatenated, few_rows, chunked_by_head, transformers_cuts,
        transformers_divides, transformers_converts;
    Patterns diffusers_names;                       /* only ComfyUI's */
    Texts scaled_architectures, scaled_projections; /* only llama.cpp's */
} Family;

/* Adds an entry. Messages begin with `where`. */
void add_entry(Family *family, const Json *entry, const char *where);

static inline bool has_trait(const Family *family, Trait trait) {
    return family->traits >> trait & 1;
}

/* What the module is, or NO_REASON if it may be a projection. */
Reason find_role(const Family *family, const char *module);
/* Whether a module of that role may be a Linear all the same. */
static inline bool may_be_linear(Reason role) {
    return !role || role == OUTPUT_HEAD || role == TASK_HEAD || role == TOWER;
}
static inline bool is_embedding_or_head(const Family *family, const char *module) {
    const Reason role = find_role(family, module);
    return role == EMBEDDING || role == OUTPUT_HEAD;
}
bool is_language_head(const Family *family, const char *module);
/* Why the module is not known to be a projection. Without `needs_blocks`, any other name is one. */
Reason name_reason(const Family *family, const char *module, bool needs_blocks);
