/* Where the output goes, and whether it may. Nothing here writes. */
#pragma once

#include "plan/plan.h"
#include "side_files.h"

/* In the staging folder, beside files that have numbers for names. */
#define FINGERPRINT_NAME "fingerprint"
#define WRITING_NAME "writing"
#define STAMP_SUFFIX ".stamp"

typedef struct Destination {
    const Plan *plan;
    const char *folder;  /* OUT, or the folder of that file */
    const char *staging; /* on the same file system */
    SideFiles side;
    uint64_t side_bytes;
    LIST(const File) inputs; /* all that is read, as it was when first opened */
} Destination;

Destination find_destination(const Plan *plan);

/* Fails if the output would harm the input, or replace something without leave. Others may write
 * there meanwhile, so the answer holds only for now. Returns the paths of an older checkpoint's
 * files, its config first. */
Texts check_destination(const Destination *destination);

/* Fails if any has changed, since the output would then be of neither version. */
void check_inputs(const Destination *destination);
