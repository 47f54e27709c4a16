#include "experts.h"

#include "support/message.h"

enum { RECORD_VERSION = 1 };

/* These are not data, since a record of stacks is read by them. */
/* clang-format off */
static const StackForm stack_forms[] = {
    {"experts.gate_up_proj", "experts", {"gate_proj.weight", "up_proj.weight"}, "experts.down_proj"},
    {"experts.down_proj", "experts", {"down_proj.weight"}, "experts.gate_up_proj"},
    {"experts.gate_up_proj_bias", "experts", {"gate_proj.bias", "up_proj.bias"}, 0},
    {"experts.down_proj_bias", "experts", {"down_proj.bias"}, 0},
    {"moe.input_linear.weight", "moe.experts", {"gate_proj.weight", "up_proj.weight"}, "moe.output_linear.weight"},
    {"moe.output_linear.weight", "moe.experts", {"down_proj.weight"}, "moe.input_linear.weight"},
    {0},
};
/* clang-format on */

static bool is_bias(const StackForm *form) { return !form->partner; }
static size_t parts_of(const StackForm *form) { return form->parts[1] ? 2 : 1; }

const StackForm *form_named(const StackForm *forms, const char *name) {
    while (forms && forms->suffix && !ends_with(name, forms->suffix))
        forms++;
    return forms && forms->suffix ? forms : NULL;
}

const StackForm *stack_form(const Weight *weight) {
    const StackForm *form = form_named(stack_forms, weight->name);
    return form && weight->shape.rank == (is_bias(form) ? 2 : 3) && is_wide(weight->dtype->type)
               ? form
               : NULL;
}

/* The stack's name, with other text in place of its form's suffix. */
static char *with_suffix(const char *name, const StackForm *form, const char *suffix) {
    return text("%.*s%s", (int)(strlen(name) - strlen(form->suffix)), name, suffix);
}

char *experts_module(const Weight *stack) {
    const StackForm *form = stack_form(stack);
    return form ? with_suffix(stack->name, form, form->experts) : NULL;
}

bool may_hold_experts(const Weight *weight) {
    const char *name = weight->name;
    return weight->shape.rank >= 2 && !equal(leaf_of(name), "bias") &&
           (strstr(name, ".experts.") ||
            (weight->shape.rank == 3 && first_number(name) && !strstr(name, "conv")));
}

char *holder_of_stack(const Weight *stack) {
    const char *name = stack->name, *part = strstr(name, "experts.");
    if (stack_form(stack))
        return experts_module(stack);
    return part ? start_of(name, (size_t)(part - name) + strlen("experts")) : module_of(name);
}

char *moe_layer_of(const Model *model, const Weight *weight) {
    const char *module = weight->module, *number = expert_number(module),
               *shared = shared_expert_part(module);
    if (number)
        return start_of(module, (size_t)(number - module) - 1);
    if (shared && has_trait(&model->family, FUSES_SHARED_EXPERTS))
        return text("%.*sexperts", (int)(shared - module), module);
    return experts_module(weight);
}

static char *part_name(const char *module, const StackForm *form, size_t index) {
    return text("%s.%zu.%s", module, index / parts_of(form), form->parts[index % parts_of(form)]);
}

/* A stack of biases is walked as its parts are: as one column. */
static Weight *as_column(const Weight *weight) {
    Weight *column = COPY_OF(weight);
    column->rows *= column->cols;
    column->cols = 1;
    return column;
}

/* Either way between the stack as it is stored and as [experts, out, in]. */
static const Weight *upright(const Stack *stack, const Weight *weight) {
    return is_bias(stack->form) ? as_column(weight)
           : stack->transposed  ? transposed(weight)
                                : weight;
}

/* ---- Splitting ---- */

/* Gate and up are [2 * inner, hidden] and down is [hidden, inner], or both are transposed. No pair
 * of shapes fits both. */
static bool find_orientation(Stack *stack, const Weight *partner) {
    if (!partner || !stack_form(partner))
        return false;
    const bool is_down = parts_of(stack->form) == 1;
    const size_t *both = (is_down ? partner : stack->weight)->shape.dims,
                 *down = (is_down ? stack->weight : partner)->shape.dims;
    stack->transposed = both[1] == down[2] && both[2] == 2 * down[1];
    return both[0] == down[0] &&
           (stack->transposed || (both[1] == 2 * down[2] && both[2] == down[1]));
}

Stack *describe_stack(const Model *model, Weights weights, const Weight *weight) {
    Stack stack = {weight, stack_form(weight),
                   .interleaved = has_trait(&model->family, INTERLEAVED_STACKS)};
    if (!stack.form || shape_elements(&weight->shape) == 0 || weight->shape.dims[0] > MAX_TENSORS)
        return NULL;
    const bool understood =
        is_bias(stack.form)
            ? !weight->encoded->scheme && weight->cols % parts_of(stack.form) == 0
            : find_orientation(
                  &stack,
                  find_named(weights, with_suffix(weight->name, stack.form, stack.form->partner),
                             ""));
    return understood ? COPY_OF(&stack) : NULL;
}

bool is_plain_stack(Weights weights, const Stack *stack) {
    const StackForm *form = stack->form;
    return !is_bias(form) && !find_named(weights, stack->weight->name, "_bias") &&
           !find_named(weights, with_suffix(stack->weight->name, form, form->partner), "_bias");
}

Weights split_stack(const Stack *stack) {
    const Weight *base = upright(stack, stack->weight);
    if (base->view == STACK)
        return base->parts;

    const size_t *dims = base->shape.dims, ways = parts_of(stack->form);
    const Shape part = {base->shape.rank - 1, {dims[1] / ways, dims[2]}};
    const char *module = with_suffix(stack->weight->name, stack->form, stack->form->experts);
    Weights parts = NULL;
    for (size_t i = 0; i < dims[0] * ways; i++) {
        Weight *slice = view_of(base, SLICE, part_name(module, stack->form, i), part);
        slice->interleaved = stack->interleaved && ways == 2;
        slice->start = slice->interleaved ? i / 2 * dims[1] + i % 2 : i * part.dims[0];
        append(&parts, slice);
    }
    return parts;
}

/* Adds the parts, or else the weight. There may be no stack. */
static void add_split(Weights *result, const Weight *weight, const Stack *stack) {
    Weights parts = stack && arrlenu(*result) < MAX_TENSORS ? split_stack(stack) : NULL;
    FOR_EACH (const Weight, part, parts)
        append(result, part);
    if (arrlenu(parts) == 0)
        append(result, weight);
}

Weights split_stacks(const Model *model, Weights weights, Weights others, Stacks *stacks) {
    Weights result = NULL;
    FOR_EACH (const Weight, weight, weights) {
        const Stack *stack =
            find_named(others, weight->name, "") ? NULL : describe_stack(model, weights, weight);
        add_split(&result, weight, stack);
        if (stack && stacks)
            append(stacks, stack);
    }
    sort_by_name(result);
    return result;
}

Weights unstack_from_mlx(const Model *model, Weights weights) {
    const StackForm *forms = model->is_mlx_own ? NULL : model->family.mlx_experts;
    Weights result = NULL;
    FOR_EACH (const Weight, weight, weights) {
        const Stack stack = {weight, .form = form_named(forms, weight->name)};
        const bool splits = stack.form && weight->shape.rank == 3 && is_wide(weight->dtype->type) &&
                            shape_elements(&weight->shape) > 0 &&
                            weight->shape.dims[0] <= MAX_TENSORS;
        add_split(&result, weight, splits ? &stack : NULL);
    }
    sort_by_name(result);
    return result;
}

void record_stacks(const Model *model, Stacks stacks, Shard *shard) {
    /* An empty record keeps a reader from guessing. */
    if (arrlenu(stacks) == 0 && !has_trait(&model->family, STACKED_EXPERTS))
        return;
    Json *record = new_object();
    FOR_EACH (const Stack, stack, stacks)
        put(record, stack->weight->name,
            OBJECT(MEMBER("transposed", new_boolean(stack->transposed))));
    put_metadata_object(
        shard, STACKS_METADATA_KEY,
        OBJECT(MEMBER("version", new_count(RECORD_VERSION)), MEMBER("stacks", record)));
}

/* ---- Joining ---- */

/* name -> {"transposed"}, or NULL if no shard has a record. */
static Json *recorded_stacks(const Files *files) {
    FOR_EACH (const Shard, shard, files->shards) {
        const Json *record = metadata_object(shard, STACKS_METADATA_KEY);
        if (count_at(record, "version") > RECORD_VERSION)
            fail("%s: written by a newer mxcvt, with a record of stacks in version %zu; upgrade",
                 shard->file.path, count_at(record, "version"));
        if (record)
            return value_at(record, "stacks");
    }
    return NULL;
}

/* Stacks are split only to quantize them, so wide experts never were one, unless transformers
 * itself made Linears of them all. */
static Json *guessed_stacks(const Model *model, Weights weights) {
    Json *stacks = new_object();
    const Json *usual =
        OBJECT(MEMBER("transposed", new_boolean(has_trait(&model->family, TRANSPOSED_STACKS))));
    const char *first = ".0.down_proj.weight";
    const Family *family = &model->family;
    FOR_EACH (const Weight, weight, weights) {
        if (!has_trait(family, STACKED_EXPERTS) ||
            !(weight->encoded->scheme || has_trait(family, EXPERTS_AS_LINEARS)) ||
            !ends_with(weight->name, first))
            continue;
        const char *module = without_suffix(weight->name, first);
        for (const StackForm *form = stack_forms; form->suffix; form++) {
            if (ends_with(module, form->experts) && starts_with(form->suffix, form->experts))
                put(stacks, text("%s%s", without_suffix(module, form->experts), form->suffix),
                    retain_json(usual));
        }
    }
    return stacks;
}

/* As [experts, out, in] or [experts, out]; NULL unless its parts are there, and alike. */
static Weight *join_parts(Weights weights, const char *name, const Stack *stack) {
    const StackForm *form = stack->form;
    const char *module = with_suffix(name, form, form->experts);
    const Weight *first = find_named(weights, part_name(module, form, 0), "");
    if (!first || first->shape.rank != (is_bias(form) ? 1 : 2) ||
        shape_elements(&first->shape) == 0 || find_named(weights, name, ""))
        return NULL;
    Weights parts = NULL;
    for (const Weight *part;
         (part = find_named(weights, part_name(module, form, arrlenu(parts)), ""));) {
        if (!same_shape(&part->shape, &first->shape) || !is_wide(part->dtype->type))
            return NULL;
        append(&parts, part);
    }
    const size_t *dims = first->shape.dims, ways = parts_of(form);
    if (arrlenu(parts) % ways != 0)
        return NULL;
    Weight *joined =
        view_of(first, STACK, name,
                (Shape){first->shape.rank + 1, {arrlenu(parts) / ways, ways * dims[0], dims[1]}});
    joined->parts = parts;
    joined->interleaved = stack->interleaved && ways == 2;
    joined->period = (joined->interleaved ? 2 : 1) * dims[0];
    return joined;
}

/* `stacks` is name -> {"transposed"}. */
static Weights join_named(Weights weights, const Json *stacks, const StackForm *forms,
                          bool interleaved) {
    Weights result = NULL, joined_parts = NULL;
    FOR_EACH_MEMBER (each, stacks) {
        const Stack stack = {.form = form_named(forms, each.key),
                             .transposed = is_boolean(value_at(each.value, "transposed"), true),
                             .interleaved = interleaved};
        const Weight *joined = stack.form ? join_parts(weights, each.key, &stack) : NULL;
        if (!joined)
            continue;
        FOR_EACH (const Weight, part, joined->parts)
            append(&joined_parts, part);
        append(&result, upright(&stack, joined));
    }
    sort_by_name(joined_parts);
    FOR_EACH (const Weight, weight, weights) {
        if (!find_named(joined_parts, weight->name, ""))
            append(&result, weight);
    }
    sort_by_name(result);
    return result;
}

Weights join_stacks(const Model *model, const Files *files, Weights weights, bool may_guess) {
    const Json *stacks = recorded_stacks(files);
    return join_named(weights, !stacks && may_guess ? guessed_stacks(model, weights) : stacks,
                      stack_forms, has_trait(&model->family, INTERLEAVED_STACKS));
}

Weights stack_for_mlx(const Model *model, Weights weights, Stacks *split) {
    const StackForm *forms = model->family.mlx_experts;
    if (!forms)
        return weights;
    weights = split_stacks(model, weights, NULL, split);
    Json *stacks = new_object();
    for (const StackForm *form = forms; form->suffix; form++) {
        const char *first = text(".%s", part_name(form->experts, form, 0));
        FOR_EACH (const Weight, weight, weights) {
            if (ends_with(weight->name, first) &&
                !matches(model->family.unquantized_in_mlx, weight->name))
                put(stacks, text("%s.%s", without_suffix(weight->name, first), form->suffix), NULL);
        }
    }
    return join_named(weights, stacks, forms, false);
}
