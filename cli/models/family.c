#include "family.h"

const char *const engine_keys[] = {"vllm",      "sglang",  "transformers", "mlx-lm",
                                   "llama.cpp", "comfyui", "mxcvt",        NULL};
static const char *const trait_keys[] = {TRAITS(AS_NAME) NULL};

/* A name may have one list of parts, or several. */
static void read_fused(void *rules, const Json *value, const char *where, const Field *field) {
    FOR_EACH_MEMBER (each, expect_object(value, where)) {
        const bool has_several = is_array(item_at(each.value, 0));
        for (size_t i = 0; i < (has_several ? length_of(each.value) : 1); i++) {
            const char *inner = text("%s.%s", where, each.key);
            Texts rule = NULL;
            append(&rule, each.key);
            read_names(&rule, has_several ? item_at(each.value, i) : each.value, inner, field);
            if (arrlenu(rule) < 2)
                refuse_value(inner, "a list of one name or more");
            append((LIST(const char *) *)rules, rule);
        }
    }
}

static void read_stacks(void *forms, const Json *value, const char *where, const Field *field) {
    StackForm *form = *(StackForm **)forms = allocate((length_of(value) + 1) * sizeof *form);
    FOR_EACH_MEMBER (each, expect_object(value, where)) {
        const char *part;
        read_text(&part, each.value, text("%s.%s", where, each.key), field);
        *form++ =
            (StackForm){text("%s.weight", each.key), "experts", {text("%s.weight", part)}, ""};
    }
}

#define NAMES(key) FIELD(Family, key, read_names)
#define PATTERNS(key) FIELD(Family, key, read_patterns)
#define ENGINES(key) FIELD(Family, key, read_bits, engine_keys)
#define ROLE(key, role) {key, offsetof(Family, roles[role]), .read = read_patterns}

/* clang-format off */
static const Field fields[] = {
    {.key = "like"}, {.key = "reason"},
    ENGINES(engines), ENGINES(split_experts), ENGINES(quantized_head),
    FIELD(Family, traits, read_bits, trait_keys),
    FIELD(Family, fused, read_fused), FIELD(Family, mlx_experts, read_stacks),
    NAMES(projections), NAMES(output_projections), NAMES(down_projections), NAMES(qkv_projections),
    NAMES(gate_up_projections), NAMES(query_key_projections), NAMES(value_projections),
    NAMES(replicated_projections), NAMES(unnamed), NAMES(containers),
    NAMES(block_modules), NAMES(scaled_architectures), NAMES(scaled_projections),
    ROLE("embeddings", EMBEDDING), ROLE("heads", OUTPUT_HEAD), ROLE("task_heads", TASK_HEAD),
    ROLE("norms", NORM), ROLE("biases", BIAS), ROLE("decay_rates", DECAY_RATE),
    ROLE("routers", ROUTER), ROLE("towers_in_any_layout", TOWER),
    PATTERNS(towers), PATTERNS(conv1d), PATTERNS(unquantized), PATTERNS(unquantized_in_modelopt),
    PATTERNS(unquantized_in_mlx), PATTERNS(read_unpacked), PATTERNS(reordered_rows),
    PATTERNS(concatenated), PATTERNS(few_rows), PATTERNS(chunked_by_head),
    PATTERNS(transformers_cuts), PATTERNS(transformers_divides), PATTERNS(transformers_converts),
    PATTERNS(diffusers_names),
    {0},
};
/* clang-format on */

void add_entry(Family *family, const Json *entry, const char *where) {
    read_fields(family, fields, entry, where);
}

Reason find_role(const Family *family, const char *module) {
    char *name = marked_name(module);
    Reason role = EMBEDDING;
    while (role <= TOWER && !matches_marked(family->roles[role], name))
        role++;
    release(name);
    return role <= TOWER ? role : NO_REASON;
}

bool is_language_head(const Family *family, const char *module) {
    /* A module of that name may only hold the head. */
    return find_role(family, module) == OUTPUT_HEAD && !strstr(module, "lm_head.");
}

Reason name_reason(const Family *family, const char *module, bool needs_blocks) {
    const Reason role = find_role(family, module);
    if (role || matches(family->towers, module))
        return role ? role : TOWER;
    if (matches(family->transformers_cuts, module))
        return TRANSFORMERS_CUTS;
    if (needs_blocks && !first_number(module))
        return OUTSIDE_BLOCKS;
    return needs_blocks && !has_text(family->projections, leaf_of(module)) ? UNKNOWN_MODULE
                                                                           : NO_REASON;
}
