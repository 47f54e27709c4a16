/* The files that travel with a model's weights: its tokenizer, its licence and so on. */
#pragma once

#include "containers/folder.h"

/* Paths within the checkpoint's folder. */
typedef struct SideFiles {
    Texts files;
    Texts folders;  /* parents first */
    Texts left_out; /* other copies of the weights, which would be stale */
} SideFiles;

SideFiles find_side_files(const Files *files);

/* Whether a loader would take the file in a folder's top level as part of its checkpoint. */
bool is_checkpoint_file(const char *name);
