/* What becomes of one weight. */
#ifndef CLI_STEP_H
#define CLI_STEP_H

#include "layouts/layout.h"
#include "models/experts.h"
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
} Method;

/* A format that the options name, as the layout has it. */
typedef struct Choice {
    const char *glob; /* NULL: every weight */
    const Scheme *scheme;
    mxcvt_scale_rule scale_rule;
    size_t rank; /* a higher one overrules it */
} Choice;

typedef struct Step {
    Entry entry;
    Method method;
    const Choice *choice;    /* or NULL */
    const char *reason;      /* why it does not get that */
    bool is_spared;          /* by the user, so it stays as it is */
    const char *obstacle;    /* why it is then decoded all the same */
    const Stack *stack;      /* that it was split from, or NULL */
    struct Step *next_fused; /* a ring of the steps that share a tensor-level scale */

    const Stored *home;  /* it goes where this tensor of the input would */
    const Dtype *dtype;  /* if it is wide, and not of its own */
    const Encoded *like; /* another checkpoint's tensors, to have the same */

    List inputs;      /* empty, or for each of its matrices an Input to round it for, or NULL */
    float input_amax; /* 0 if it is not known */

    /* Set while writing. */
    bool measured;
    _Atomic float amax;
} Step;

static inline Step *new_step(const Weight *weight) {
    Step *step =
        NEW(Step, .entry = {weight->name, .source = weight}, .home = weight->encoded->data);
    step->next_fused = step;
    return step;
}

static inline bool is_quantized(const Weight *weight) { return weight->encoded->scheme; }

#endif
