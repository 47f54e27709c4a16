/* Mixture-of-experts weights, between one 3-D stack and a 2-D matrix for each expert. */
#ifndef CLI_EXPERTS_H
#define CLI_EXPERTS_H

#include "model.h"
#include "weights/weight.h"

/* The metadata in which a checkpoint records the stacks that were split to make it. */
#define STACKS_METADATA_KEY "mxcvt_stacks"

typedef struct Stack {
    const Weight *weight;
    const StackForm *form;
    bool transposed, interleaved;
} Stack;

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
char *moe_layer_of(const Model *model, const Weight *weight, const char *module);

/* NULL unless it is a stack whose arrangement can be told. `weights` are sorted by name. */
Stack *describe_stack(const Model *model, const List *weights, const Weight *weight);
/* Whether it holds matrices, and its module has no stacked biases. */
bool is_plain_stack(const List *weights, const Stack *stack);

/* Its matrices or biases, as experts.<i>.gate_proj.weight and so on. */
List split_stack(const Stack *stack);

/* The weights, with the stacks split that `others` lack. Those go into `stacks`. Both lists of
 * weights are sorted by name, as the result is. */
List split_stacks(const Model *model, const List *weights, const List *others, List *stacks);

/* Either way between a matrix for each expert and stacks of these forms, which have one part.
 * `except` has fragments of the experts that stay apart. */
List stack_experts(const List *weights, const StackForm *forms, const char *except);
List unstack_experts(const List *weights, const StackForm *forms);

/* Records a list of Stack, which may be empty. */
void record_stacks(const Model *model, const List *stacks, Shard *shard);

/* The weights, with the stacks whole again that were split for a loader. Without a record,
 * `may_guess` goes by the family. */
List join_stacks(const Model *model, const Files *files, const List *weights, bool may_guess);

#endif
