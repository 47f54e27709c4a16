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
    TIED = 1 << 0,               /* the head shares the embeddings, unless the config says not */
    CONV1D = 1 << 1,             /* projections are stored [in, out], and are no Linears */
    OWN_MXFP4 = 1 << 2,          /* engines load its quantized experts only in gpt-oss's layout */
    DECODE_FIRST = 1 << 3,       /* transformers touches weights before it would decode them */
    EXPERTS_AS_LINEARS = 1 << 4, /* transformers builds them so, instead of stacking them */
    /* How the family stacks experts, for checkpoints that split them without a record. */
    STACKS = 1 << 5,
    STACKS_TRANSPOSED = 1 << 6,  /* each matrix is [in, out] */
    STACKS_INTERLEAVED = 1 << 7, /* gate and up alternate, instead of being halves */
    RENAMED = 1 << 8,            /* an engine's names for its modules defeat a list of the file's */
    IN_MLX = 1 << 9,             /* mlx-lm is known to load it */
    MLX_ALIKE = 1 << 10, /* and saves its tensors as it found them, but for stacks of experts */
    NO_FP8_CONVERSION = 1 << 11,      /* transformers loses tensors of it in the fp8 layout */
    FUSES_SHARED_EXPERTS = 1 << 12,   /* an engine may load them as further routed experts */
    SGLANG_PACKED_EXPERTS = 1 << 13,  /* it finds mxfp4 experts under the name weight_packed */
    SGLANG_DROPS_SCALE_INV = 1 << 14, /* it renames weight_scale_inv to a name that it lacks */
};

/* A stack of experts' matrices or biases. Its name ends in `suffix`; with `experts` there instead,
 * a number and one of the parts, it is the name of one expert's. */
typedef struct StackForm {
    const char *suffix, *experts, *parts[2];
    const char *partner; /* the suffix of the module's other stack of matrices */
} StackForm;

typedef struct Family {
    const char *names; /* model types and architectures, as family_name() spells them */
    Engines engines;   /* that can load it quantized */
    Engines splits;    /* that take a stack of experts as a matrix for each */
    Engines heads;     /* that take a quantized output head */
    unsigned traits;

    /* Leaves. */
    const char *projections; /* engines quantize them, inside a repeated block */
    const char *joined;      /* an engine's leaf = the checkpoint's leaves that it is made of */
    const char *unnamed;     /* an engine builds them under an empty name */
    const char *outputs;     /* never joined with a sibling */
    const char *containers;  /* parts above a leaf that loaders add, drop and rename */

    /* Fragments. */
    const char *towers;           /* vision and audio models */
    const char *wide;             /* an engine builds them without scales */
    const char *wide_in_modelopt; /* it does so in that layout's nvfp4 */
    const char *unpacked;         /* a loader needs their weight in its plain shape */
    const char *by_rows;  /* a loader reorders their rows, so each row needs its own scales */
    const char *appended; /* a loader appends their tensors, so none may be a lone scale */
    const char *foreign;  /* the loader cannot take a model that has them quantized */
    const char *small;    /* a row for each head or the like, which is too few for some kernels */
    const char *chunked;  /* stored as a chunk of q, k and v for each KV head, each tiled apart */
    /* And what transformers does to them while it loads. */
    const char *cut;       /* cuts or joins them, and takes their scales for weights */
    const char *divided;   /* divides them among Linears, which fails in most formats or wide */
    const char *converted; /* joins or transposes them, which fails if the model has FP4 */

    /* In mlx-lm. */
    const char *mlx_wide; /* fragments: it changes them while loading, and not their scales */
    const StackForm *mlx_stacks; /* how it holds experts, or NULL if that is not known */
} Family;

extern const Family every_family; /* in vLLM, SGLang and transformers */
extern const Family in_comfyui;   /* every model there, since its files do not name a family */
extern const Family in_llama_cpp; /* every model there, under GGUF's names */
extern const Family families[];   /* up to one without names */

/* The leaves that a file stores as one matrix, and that an engine takes for three or two. */
extern const char fused_qkv[], fused_gate_and_up[];
/* The leaves that every GPU holds whole under tensor parallelism. */
extern const char replicated_projections[];
/* The leaves that read an MLP's inner values, among which are a model's largest activations. */
extern const char down_projections[];
/* llama.cpp's architectures that apply a tensor scale, and the leaves that they apply it to. */
extern const char scaling_architectures[], scaled_leaves[];

/* What a module is, if it is no projection. The first that fits counts. */
typedef struct Role {
    const char *fragments, *reason;
    enum { NO_LINEAR, HEAD, TASK_HEAD, TOWER } kind;
} Role;

extern const Role roles[]; /* up to one without fragments */

extern const StackForm stack_forms[]; /* up to one without a suffix */

#endif
