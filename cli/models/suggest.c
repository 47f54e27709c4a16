#include "suggest.h"

#include "experts.h"

enum { MOST_SUGGESTED = 3 };

typedef struct Match {
    const char *type;
    ptrdiff_t costs[5]; /* the first that differs decides */
} Match;

/* The names inside its blocks, down to the module that holds the experts. */
static Set block_modules(const Family *family, Weights weights) {
    Set found = NULL;
    FOR_EACH (const Weight, weight, weights) {
        const char *module = stack_form(weight) ? experts_module(weight) : weight->module;
        if ((weight->shape.rank != 2 && !stack_form(weight)) || !first_number(module) ||
            find_role(family, module) || matches(family->towers, module))
            continue;
        Texts parts = split_text(first_number(module), ".");
        FOR_EACH (const char, part, parts) {
            if (!is_number(part) && !has_text(family->containers, part))
                add_key(&found, part);
            if (equal(part, "experts"))
                break;
        }
        release_list(parts);
    }
    return found;
}

static int by_costs(const void *a, const void *b) {
    const ptrdiff_t *x = ((const Match *)a)->costs, *y = ((const Match *)b)->costs;
    for (size_t i = 0; i < COUNT_OF(((Match){0}).costs); i++) {
        if (x[i] != y[i])
            return x[i] < y[i] ? -1 : 1;
    }
    return 0;
}

Texts suggest_families(const Model *model, Weights weights) {
    Set modules = block_modules(&model->family, weights);
    const char *own = model->type ? model->type : "";
    bool has_stacks = false, has_conv1d = false;
    FOR_EACH (const Weight, weight, weights) {
        has_stacks |= stack_form(weight) != NULL;
        has_conv1d |= ends_with(weight->module, ".c_fc") && weight->rows < weight->cols;
    }

    const Json *data = model->catalog->built_in;
    LIST(Match) matches = NULL;
    FOR_EACH_MEMBER (each, value_at(data, "models")) {
        const Json *theirs = value_at(each.value, "block_modules");
        ptrdiff_t shared = 0, same_start = 0;
        FOR_EACH_ITEM (name, theirs)
            shared += in_set(modules, string_of(name));
        while (own[same_start] && own[same_start] == each.key[same_start])
            same_start++;
        const ptrdiff_t missing = shlen(modules) - shared;
        if (4 * missing >= shlen(modules) || has_conv1d != has_key(each.value, "conv1d") ||
            (in_set(modules, "experts") && !has_item(theirs, "experts")) ||
            (has_stacks && !has_key(each.value, "split_experts")))
            continue;
        /* A new model is often named after its forerunner. */
        append(&matches,
               NEW(Match, each.key,
                   {missing, same_start < 3 ? 0 : -same_start,
                    !has_item(value_at(data, "usual_families"), each.key),
                    (ptrdiff_t)length_of(theirs) - shared, (ptrdiff_t)length_of(each.value)}));
    }
    sort(matches, by_costs);
    Texts types = NULL;
    for (size_t i = 0; i < MIN(arrlenu(matches), MOST_SUGGESTED); i++)
        append(&types, matches[i]->type);
    return types;
}
