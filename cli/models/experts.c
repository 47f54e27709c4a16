#include "experts.h"

typedef struct Family {
    const char *model_type;
    bool transposed;  /* each matrix is [in, out] */
    bool interleaved; /* gate and up alternate, instead of being halves */
} Family;

static const Family families[] = {
    {"qwen3_5_moe", false, false},
    {"llama4", true, false},
    {"qwen3_vl_moe", true, false},
    {"gpt_oss", true, true},
};

typedef struct Stack {
    const char *suffix;
    const char *parts[2]; /* of one expert */
    bool is_bias;
} Stack;

static const Stack stacks[] = {
    {".gate_up_proj", {"gate_proj.weight", "up_proj.weight"}, false},
    {".down_proj", {"down_proj.weight"}, false},
    {".gate_up_proj_bias", {"gate_proj.bias", "up_proj.bias"}, true},
    {".down_proj_bias", {"down_proj.bias"}, true},
};

static const Family *find_family(const Checkpoint *checkpoint) {
    const char *type =
        model_type(checkpoint) ? without_suffix(model_type(checkpoint), "_text") : NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (equal(type, families[i].model_type))
            return &families[i];
    }
    return NULL;
}

static const Stack *find_stack(const Weight *weight) {
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        if (ends_with(weight->name, stacks[i].suffix) &&
            weight->shape.rank == (stacks[i].is_bias ? 2 : 3) && is_wide(weight->dtype->type))
            return &stacks[i];
    }
    return NULL;
}

char *experts_module(const Weight *weight) {
    const Stack *stack = find_stack(weight);
    return stack ? without_suffix(weight->name, stack->suffix) : NULL;
}

static size_t parts_of(const Stack *stack) { return stack->parts[1] ? 2 : 1; }

static char *part_name(const char *module, const Stack *stack, size_t index) {
    return text("%s.%zu.%s", module, index / parts_of(stack),
                stack->parts[index % parts_of(stack)]);
}

static size_t size_setting(const Checkpoint *checkpoint, const char *key) {
    const size_t size = count_of(model_setting(checkpoint, key));
    return size <= INT32_MAX ? size : 0;
}

static Shape part_shape(const Checkpoint *checkpoint, const Stack *stack) {
    const size_t hidden = size_setting(checkpoint, "hidden_size"),
                 own = size_setting(checkpoint, "moe_intermediate_size");
    const size_t inner = own ? own : size_setting(checkpoint, "intermediate_size");
    const bool down = parts_of(stack) == 1;
    return (Shape){stack->is_bias ? 1 : 2, {down ? hidden : inner, down ? inner : hidden}};
}

/* As [experts, out, in], or [experts, out]. */
static Shape stack_shape(const Stack *stack, Shape part, size_t experts) {
    return (Shape){part.rank + 1, {experts, parts_of(stack) * part.dims[0], part.dims[1]}};
}

/* A stack of biases is walked as its parts are: as one column. */
static Weight *as_column(const Weight *weight) {
    Weight *column = memcpy(allocate(sizeof *column), weight, sizeof *column);
    column->rows *= column->cols;
    column->cols = 1;
    return column;
}

bool split_stack(const Checkpoint *checkpoint, const Weight *weight, List *weights) {
    const Family *family = find_family(checkpoint);
    const Stack *stack = find_stack(weight);
    if (!family || (stack->is_bias && weight->encoded->scheme))
        return false;
    const Weight *base = stack->is_bias       ? as_column(weight)
                         : family->transposed ? transposed(weight)
                                              : weight;
    const Shape part = part_shape(checkpoint, stack),
                whole = stack_shape(stack, part, weight->shape.dims[0]);
    const size_t count = whole.dims[0] * parts_of(stack);
    if (!same_shape(&base->shape, &whole) || shape_elements(&whole) == 0 ||
        weights->count + count > MAX_TENSORS)
        return false;

    const char *module = experts_module(weight);
    for (size_t i = 0; i < count; i++) {
        Weight *slice = view_of(base, SLICE, part_name(module, stack, i), part);
        slice->interleaved = family->interleaved && parts_of(stack) == 2;
        slice->start = slice->interleaved ? i / 2 * whole.dims[1] + i % 2 : i * part.dims[0];
        append(weights, slice);
    }
    return true;
}

/* The stack whose first part is `first`, or NULL. */
static Weight *join_stack(const Checkpoint *checkpoint, const Family *family, const Stack *stack,
                          const Weight *first) {
    char *suffix = part_name("", stack, 0);
    const char *module = ends_with(first->name, suffix) ? without_suffix(first->name, suffix) : "";
    release(suffix);
    const Shape shape = part_shape(checkpoint, stack);
    if (!ends_with(module, ".experts") || shape_elements(&shape) == 0)
        return NULL;

    List parts = {0};
    for (const Weight *part;
         (part = find_named(&checkpoint->weights, part_name(module, stack, parts.count), ""));) {
        if (!same_shape(&part->shape, &shape) || !is_wide(part->dtype->type))
            return NULL;
        append(&parts, part);
    }
    if (parts.count % parts_of(stack) != 0)
        return NULL;
    Weight *joined = view_of(first, STACK, text("%s%s", module, stack->suffix),
                             stack_shape(stack, shape, parts.count / parts_of(stack)));
    joined->parts = parts;
    joined->interleaved = family->interleaved && parts_of(stack) == 2;
    joined->period = (joined->interleaved ? 2 : 1) * shape.dims[0];
    return joined;
}

List stacked_weights(const Checkpoint *checkpoint) {
    const Family *family = find_family(checkpoint);
    if (!family || checkpoint->layout != LAYOUT_COMPRESSED_TENSORS)
        return checkpoint->weights;

    List weights = {0}, joined_parts = {0};
    FOR_EACH (const Weight, first, checkpoint->weights) {
        for (const Stack *stack = stacks; stack < stacks + COUNT_OF(stacks); stack++) {
            const Weight *joined = join_stack(checkpoint, family, stack, first);
            if (!joined)
                continue;
            FOR_EACH (const Weight, part, joined->parts)
                append(&joined_parts, part);
            append(&weights, stack->is_bias       ? as_column(joined)
                             : family->transposed ? transposed(joined)
                                                  : joined);
        }
    }
    sort_by_name(&joined_parts);
    FOR_EACH (const Weight, weight, checkpoint->weights) {
        if (!find_named(&joined_parts, weight->name, ""))
            append(&weights, weight);
    }
    sort_by_name(&weights);
    return weights;
}
