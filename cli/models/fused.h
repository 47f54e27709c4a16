/* Groups of leaves that an engine fuses into one matrix, or renames to one another. */
#pragma once

#include "family.h"

/* Each leaf's group: itself, its siblings, and the engines' names for them. */
typedef MAP(Texts) FusedGroups;

/* For the leaves that a checkpoint has. */
FusedGroups find_fused(const Family *family, Set leaves);

/* The same for all of a group. */
static inline const char *group_name(FusedGroups groups, const char *leaf) {
    Texts group = map_get(groups, leaf);
    return group ? group[0] : leaf;
}

/* The names that engines have for the parts of these leaves, except those among them. */
Texts unstored_parts(const Family *family, Set leaves);

/* Whether an engine puts another matrix's rows after its own. */
bool is_fused_before_another(const Family *family, const char *leaf);
