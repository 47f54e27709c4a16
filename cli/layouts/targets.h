/* The patterns that tell an engine which of its modules are quantized, and which are not.
 *
 * An engine matches them against its own names, not the file's: it adds and drops prefixes, renames
 * containers and joins siblings. So a pattern holds as little of a name as it can. That is the leaf
 * and its kin and, only to tell modules apart that share those, the least that differs above it. */
#ifndef CLI_TARGETS_H
#define CLI_TARGETS_H

#include "layout.h"

typedef struct Modules {
    const Family *family;
    List all;  /* the output's, and those that only an engine has */
    Json *kin; /* of their leaves */
    /* As keys: the stacks of experts that stay wide, and the modules that hold them. */
    Json *stacks;
} Modules;

Modules find_modules(const Output *output);

/* Matches the modules in this scheme, and no others. */
Json *target_list(const Modules *modules, const Scheme *scheme);
/* Matches every name that the target list of none of these schemes does. */
char *untargeted_pattern(const Modules *modules, const List *schemes);
/* Matches the wide ones, since SGLang refuses a Linear that neither list has. */
Json *ignore_list(const Modules *modules);

#endif
