/* Leaves are kin if a loader joins them into one matrix, or renames one to the other. */
#ifndef CLI_KIN_H
#define CLI_KIN_H

#include "families.h"
#include "support/json.h"

/* For an object whose keys are a checkpoint's leaves, gives each an array of its kin: itself, its
 * siblings, and the loaders' names for them. Kin get the same array. */
void find_kin(const Family *family, Json *leaves);

/* The same for all of a leaf's kin. */
static inline const char *kin_name(const Json *leaves, const char *leaf) {
    return string_of(item_at(value_at(leaves, leaf), 0));
}

/* The names that loaders have for the parts of the object's leaves, except those that it has. */
List unstored_parts(const Family *family, const Json *leaves);

/* Whether a loader puts another matrix's rows after its own. */
bool is_joined_before_another(const Family *family, const char *leaf);

#endif
