/* The parts of a module's name, such as model.layers.3.mlp.experts.7.up_proj. */
#pragma once

#include "support/basics.h"

/* Whether the part that starts here is a number. */
bool is_number(const char *part);

/* Its last part, with any numbers that follow: up_proj, or to_out.0. */
const char *leaf_of(const char *module);

/* A new string: the name without so many parts at its end. */
char *without_parts(const char *name, size_t count);
/* The first and the last number before the leaf, or NULL outside a repeated block. */
const char *first_number(const char *module);
const char *last_number(const char *module);

/* The expert's number, or NULL if it is no part of one. */
const char *expert_number(const char *module);

/* The parts that name a shared expert, and where the module has one of them, or NULL. */
extern const char shared_experts[];
const char *shared_expert_part(const char *module);

/* In a list of words with spaces between them. */
bool has_word(const char *words, const char *word);

/* Globs that have * only at their ends. Each is kept as the text to look for in a marked name,
 * which is many times quicker than fnmatch(): "*.q_proj" is ".q_proj$". The last that matches
 * counts, and one that starts with "!" says no. */
typedef Texts Patterns;

/* Returns false if it is not such a glob. */
bool add_pattern(Patterns *patterns, const char *glob);
/* A new string: the name in lower case, between "^." and "$". */
char *marked_name(const char *module);
bool matches_marked(Patterns patterns, const char *marked);
bool matches(Patterns patterns, const char *module);
