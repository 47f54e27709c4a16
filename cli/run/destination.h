/* Where the output goes, and whether it may. Nothing here writes. */
#ifndef CLI_DESTINATION_H
#define CLI_DESTINATION_H

#include "plan/plan.h"
#include "side_files.h"

typedef struct Destination {
    const char *folder;  /* OUT, or the folder of that file */
    const char *staging; /* on the same file system */
    SideFiles side;
    List replaced; /* paths of an older checkpoint's files, its config first */
} Destination;

/* Fails if the output would harm the input, or replace something without leave. */
Destination check_destination(const Plan *plan);

#endif
