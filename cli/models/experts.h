/* Mixture-of-experts weights, between one 3-D stack and a 2-D matrix for each expert. */
#pragma once

#include "model.h"
#include "weights/weight.h"

/* The metadata in which a checkpoint records the stacks that were split to make it. */
#define STACKS_METADATA_KEY "mxcvt_stacks"

typedef struct Stack {
    const Weight *weight;
    const StackForm *form;
    bool transposed, interleaved;
} Stack;

typedef LIST(const Stack) Stacks;

/* The form whose suffix the name has, or NULL. `forms` may be NULL. */
const StackForm *form_named(const StackForm *forms, const char *name);
/* NULL unless the weight is a stack of a known form. */
const StackForm *stack_form(const Weight *weight);
/* The module under which its experts would be numbered. */
char *experts_module(const Weight *stack);

/* Whether its name or its rank suggests experts, in a form that need not be known. */
bool may_hold_experts(const Weight *weight);
/* A new string: the module that has such a stack for a parameter or a part. */
char *holder_of_stack(const Weight *stack);

/* A new string: the module that holds the layer's experts, if the weight is one of them or a stack.
 * Shared experts count where an engine may fuse them with the routed ones. Otherwise NULL. */
char *moe_layer_of(const Model *model, const Weight *weight);

/* NULL unless it is a stack whose arrangement can be told. `weights` are sorted by name. */
Stack *describe_stack(const Model *model, Weights weights, const Weight *weight);
/* Whether it holds matrices, and its module has no stacked biases. */
bool is_plain_stack(Weights weights, const Stack *stack);

/* Its matrices or biases, as experts.<i>.gate_proj.weight and so on. */
Weights split_stack(const Stack *stack);

/* The weights, with the stacks split that `others` lack. Those go into `stacks`, if
 * that is not NULL. Both lists of
 * weights are sorted by name, as the result is. */
Weights split_stacks(const Model *model, Weights weights, Weights others, Stacks *stacks);

/* To and from mlx-lm's stacks. The first adds those that it splits on the way to `split`. */
Weights stack_for_mlx(const Model *model, Weights weights, Stacks *split);
Weights unstack_from_mlx(const Model *model, Weights weights);

/* The list may be empty. */
void record_stacks(const Model *model, Stacks stacks, Shard *shard);

/* The weights, with the stacks whole again that were split for a loader. Without a record,
 * `may_guess` goes by the family. */
Weights join_stacks(const Model *model, const Files *files, Weights weights, bool may_guess);
