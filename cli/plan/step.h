/* What becomes of one weight. */
#pragma once

#include "layouts/layout.h"
#include "statistics/statistics.h"

typedef enum Action {
    COPY,
    DECODE, /* or rearrange, or cast */
    ENCODE,
    MOVE, /* its codes, unchanged */
} Action;

/* What decides a step's bytes and does not show in its tensors. --resume compares it as bytes. */
typedef struct Method {
    Action action;
    mxcvt_scale_rule scale_rule;
    float tensor_scale; /* that moved nvfp4 gets, if its block scales are shifted; otherwise zero */
} Method;

/* A format that the options name, as the layout has it. */
typedef struct Choice {
    const char *glob; /* NULL: every weight */
    const Scheme *scheme;
    mxcvt_scale_rule scale_rule;
    size_t rank;            /* a higher one overrules it */
    bool is_for_embeddings; /* and the head, in place of --format's */
} Choice;

typedef struct Step {
    Entry entry;
    Method method;
    const Choice *choice;    /* or NULL */
    Reason reason;           /* why it does not get that */
    bool is_spared;          /* by the user, so it stays as it is */
    bool needs_including;    /* that reason is one that --include overrules */
    bool follows_experts;    /* a shared expert that --only takes along with the routed ones */
    Reason obstacle;         /* why it is then decoded all the same */
    bool keeps_values;       /* from mxfp4 to nvfp4, with no rounding */
    const Stack *stack;      /* that it was split from, or NULL */
    struct Step *next_fused; /* a ring of the steps that share a tensor-level scale */

    const Stored *home;  /* it goes where this tensor of the input would */
    const Dtype *dtype;  /* if it is wide, and not of its own */
    const Encoded *like; /* another checkpoint's tensors, to have the same */
    float new_value;     /* of a lone scale, in place of the one that it is copied from; or 0 */
    uint64_t file_bytes; /* about what it adds to its shard, once that has been laid out */

    LIST(const Input)
    inputs;           /* empty, or for each of its matrices the input to round it for, or NULL */
    float input_amax; /* 0 if it is not known */
    float kept_scale; /* the source's for its activations, as the output stores it, or 0 */

    /* Set while writing. */
    bool measured;
    _Atomic float amax;
} Step;

typedef LIST(Step) Steps;

static inline Step *new_step(const Weight *weight) {
    Step *step =
        NEW(Step, .entry = {weight->name, .source = weight}, .home = weight->encoded->data);
    step->next_fused = step;
    return step;
}

/* For a tensor that is no weight, under the name and the shape that it will have. */
static inline Step *copying_step(Stored *tensor, const char *name, Shape shape, Reason reason) {
    Step *step = new_step(stored_weight(name, tensor->dtype, shape, NEW(Encoded, .data = tensor)));
    step->reason = reason;
    return step;
}

static inline bool moves(const Step *step) {
    return step->entry.out.scheme && step->method.action == MOVE;
}

static inline bool is_quantized(const Weight *weight) { return weight->encoded->scheme; }
