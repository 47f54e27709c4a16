/* The engines and their limits, from data/engines.json and the user's file. A member has the name
 * of its key, which docs/models.md describes. */
#pragma once

#include "models/catalog.h"

typedef struct EngineInfo {
    const char *name, *command;
    const char *hub_library; /* for a card's library_name, or NULL */
    bool python;
    Texts layouts;
} EngineInfo;

/* What may hold of one format in an output. They are numbered on from a family's traits. */
/* clang-format off */
#define CONDITIONS(X) \
    X(EXPERTS,) X(LINEARS,) X(HEAD,) X(CONV1D,) X(WEIGHT_ONLY,) X(MIXED_FORMATS,) X(SOME_NVFP4,) \
    X(BF16,) X(KV_CACHE,) X(ASKED_FOR_ACTIVATIONS,) X(UNWANTED_SPLIT,) X(UNWANTED_HEAD,) \
    X(GUESSED_WEIGHT,) X(CUT_WEIGHT,) X(DIVIDED_WEIGHT,) X(CONVERTED_WEIGHT,) X(SHORT_TILES,) \
    X(UNQUANTIZED_STACK,) X(UNQUANTIZED_CHUNKS,) X(LAYERS_DIFFER,) X(LATENT_ATTENTION_DIFFERS,) \
    X(SHARED_EXPERTS_DIFFER,) X(NO_KERNEL,) X(FEWER_PARALLEL_SIZES,) X(UNUSUAL_FILE_NAME,) \
    X(SMALL_T5,)
/* clang-format on */
#define AS_CONDITION(name, text) IF_##name,
typedef enum Condition { IF_LAST_TRAIT = TRAIT_COUNT - 1, CONDITIONS(AS_CONDITION) } Condition;

typedef struct Limit {
    const char *name;
    bool is_users;
    /* It holds if all of these do that it has. */
    Bits engines, conditions, exceptions; /* the keys "if" and "unless" */
    Texts models, layouts, formats;
    Patterns quantized, unquantized, mixed;
    /* What then follows. */
    const char *reason, *argument, *remark;
    bool silent, inherited, final, needs_activations;
} Limit;

typedef struct EngineData {
    EngineInfo engines[ENGINE_COUNT];
    LIST(const Limit) limits;
} EngineData;

/* Fails at any mistake in the user's limits. */
const EngineData *read_engines(const Catalog *catalog);
