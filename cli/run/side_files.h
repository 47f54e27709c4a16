/* The files that travel with a model's weights: its tokenizer, its licence and so on. */
#ifndef CLI_SIDE_FILES_H
#define CLI_SIDE_FILES_H

#include "containers/folder.h"

/* Paths within the checkpoint's folder. */
typedef struct SideFiles {
    List files;
    List folders;  /* parents first */
    List left_out; /* other copies of the weights, which would be stale */
} SideFiles;

SideFiles find_side_files(const Files *files);

/* Whether a loader would take the file in a folder's top level as part of its checkpoint. */
bool is_checkpoint_file(const char *name);

#endif
