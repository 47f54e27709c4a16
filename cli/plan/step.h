/* What becomes of one weight. */
#ifndef CLI_STEP_H
#define CLI_STEP_H

#include "layouts/layout.h"
#include "models/experts.h"

typedef enum Action {
    COPY,
    DECODE, /* or rearrange */
    ENCODE,
    REPACK, /* with its codes unchanged */
} Action;

/* What decides a step's bytes and does not show in its tensors. --resume compares it as bytes. */
typedef struct Method {
    Action action;
    mxcvt_scale_rule scale_rule;
} Method;

typedef struct Step {
    Entry entry;
    Method method;
    const char *reason;      /* why quantize does not encode it */
    bool is_spared;          /* by the user, so it stays as it is */
    const Stack *stack;      /* that it was split from, or NULL */
    struct Step *next_fused; /* a ring of the steps that share a tensor-level scale */

    /* Set while writing. */
    bool measured;
    _Atomic float amax;
} Step;

static inline Step *new_step(const Weight *weight) {
    Step *step = NEW(Step, .entry = {weight->name, .source = weight});
    step->next_fused = step;
    return step;
}

#endif
