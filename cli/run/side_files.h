/* The files that travel with a model's weights: its tokenizer, its licence and so on. */
#pragma once

#include "card/card.h"

#define UNREAD_CARD_NAME "README.source.md"

/* Paths within the checkpoint's folder. */
typedef struct SideFiles {
    Texts files;
    Texts folders;  /* parents first */
    Texts left_out; /* other copies of the weights, which would be stale */

    /* Set by rewrite_side_files(). */
    LIST(const TextFile) texts; /* by name: the files that are rewritten, or new */
    Card card;
    const char *unread_card; /* the file that is copied as UNREAD_CARD_NAME, or NULL */
} SideFiles;

SideFiles find_side_files(const Files *files);

/* Whether a loader would take the file in a folder's top level as part of its checkpoint. */
bool is_checkpoint_file(const char *name);
