/* The table of all that the command knows about models. A row holds a family's exceptions, and
 * every row that names a model's family applies to it.
 *
 * Strings are lists of words. A leaf is the last part of a module's name, such as q_proj. A
 * fragment is looked for in "^." + the module's name in lower case + "$". */
#ifndef CLI_FAMILIES_H
#define CLI_FAMILIES_H

enum Engine { VLLM = 1, SGLANG = 2, TRANSFORMERS = 4 };
typedef unsigned Engines;

enum Trait {
    TIED = 1 << 0,      /* the head shares the embeddings, unless the config says not */
    CONV1D = 1 << 1,    /* projections are stored [in, out], and are no Linears */
    OWN_MXFP4 = 1 << 2, /* engines load its quantized experts only in gpt-oss's layout */
    /* What transformers does while it loads. */
    DECODE_FIRST = 1 << 3,       /* touches weights, so it must be told to decode them then */
    CUTS_WEIGHTS = 1 << 4,       /* cuts some into several Linears */
    EXPERTS_AS_LINEARS = 1 << 5, /* builds them so, instead of stacking them */
    /* How the family stacks experts, for checkpoints that split them without a record. */
    STACKS = 1 << 6,
    STACKS_TRANSPOSED = 1 << 7,  /* each matrix is [in, out] */
    STACKS_INTERLEAVED = 1 << 8, /* gate and up alternate, instead of being halves */
};

typedef struct Family {
    const char *names; /* model types and architectures, as family_name() spells them */
    Engines engines;   /* that can load it quantized */
    Engines splits;    /* that take a stack of experts as a matrix for each */
    Engines heads;     /* that take a quantized output head */
    unsigned traits;

    const char *projections; /* leaves that engines quantize, inside a repeated block */
    const char *joined;      /* an engine's leaf = the checkpoint's leaves that it is made of */
    const char *unnamed;     /* leaves that an engine builds under an empty name */
    const char *outputs;     /* leaves that are never joined with a sibling */
    const char *containers;  /* parts of names that loaders add, drop and rename */

    const char *wide;     /* fragments: an engine builds them without scales */
    const char *unpacked; /* fragments: a loader needs their weight in its plain shape */
    const char
        *by_rows; /* fragments: a loader reorders their rows, so scales must be a row's own */
    const char
        *appended;      /* fragments: a loader appends their tensors, so none may be a lone scale */
    const char *cut;    /* fragments: transformers cuts them up, and their scales with them */
    const char *towers; /* fragments: vision and audio models */
    const char *foreign; /* fragments: the loader cannot take such a model quantized */
} Family;

extern const Family every_family; /* in vLLM, SGLang and transformers */
extern const Family in_comfyui;   /* every model there, since its files do not name a family */
extern const Family families[];   /* up to one without names */

/* What a module is, if it is no projection. The first that fits counts. */
typedef struct Role {
    const char *fragments, *reason;
    enum { NO_LINEAR, HEAD, TASK_HEAD, TOWER } kind;
} Role;

extern const Role roles[]; /* up to one without fragments */

/* A stack of experts' matrices or biases. Its name ends in `suffix`; with `experts` there instead,
 * a number and one of the parts, it is the name of one expert's. */
typedef struct StackForm {
    const char *suffix, *experts, *parts[2];
    const char *partner; /* the suffix of the module's other stack of matrices */
} StackForm;

extern const StackForm stack_forms[]; /* up to one without a suffix */

#endif
