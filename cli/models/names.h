/* The parts of a module's name, such as model.layers.3.mlp.experts.7.up_proj. */
#ifndef CLI_NAMES_H
#define CLI_NAMES_H

#include "families.h"
#include "support/basics.h"

/* A new string. */
static inline char *module_of(const char *weight_name) {
    return without_suffix(weight_name, ".weight");
}

/* Whether the part that starts here is a number. */
bool is_number(const char *part);

/* Its last part, with any numbers that follow: up_proj, or to_out.0. */
const char *leaf_of(const char *module);

/* The first and the last number before the leaf, or NULL outside a repeated block. */
const char *first_number(const char *module);
const char *last_number(const char *module);

/* The expert's number, or NULL if it is no part of one. */
const char *expert_number(const char *module);

/* The parts that name a shared expert, and where the module has one of them, or NULL. */
extern const char shared_experts[];
const char *shared_expert_part(const char *module);

/* For the lists of words in families.h. They may be NULL. */
bool has_word(const char *words, const char *word);
bool has_fragment(const char *fragments, const char *module);
bool has_exact_fragment(const char *fragments, const char *module); /* in its own case */

/* NULL for what may be a projection. */
const Role *find_role(const char *module);
bool is_language_head(const char *module);

#endif
