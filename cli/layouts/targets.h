/* The patterns that tell an engine which of its modules are quantized, and which are not.
 *
 * An engine matches them against its own names, not the file's: it adds and drops prefixes, renames
 * containers and joins siblings. So a pattern holds as little of a name as it can. That is the leaf
 * and those fused with it and, only to tell modules apart that share those, the least that differs
 * above it.
 */
#pragma once

#include "layout.h"
#include "models/fused.h"

typedef struct Modules {
    const Family *family;
    LIST(const struct Module) all; /* the output's, and those that only an engine has */
    Set names;                     /* of those */
    FusedGroups fused;
    Set stacks;      /* the stacks of experts that stay wide, and the modules that hold them */
    Patterns towers; /* the family's that a regular expression can stand for */
} Modules;

Modules find_modules(const Output *output);

/* Matches the modules in this group, and no others. */
Json *target_list(const Modules *modules, const FormatGroup *group);
/* Matches every name that the target list of none of the output's groups does. */
char *untargeted_pattern(const Modules *modules, const Output *output);
/* Matches the wide ones, since SGLang refuses a Linear that neither list has. */
Json *ignore_list(const Modules *modules);
