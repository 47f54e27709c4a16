/* The parts of a card, each of which has a file. */
#pragma once

#include "plan/plan.h"
#include "support/yaml.h"

/* Each is a whole line. mxcvt evaluate --card looks for these too. */
#define SECTION_START "<!-- mxcvt -->"
#define SECTION_END "<!-- /mxcvt -->"

/* The input's card, whose lines now end in LF. */
typedef struct InputCard {
    Yaml *metadata;
    Texts own_lines;  /* those of the sections that mxcvt wrote */
    const char *rest; /* NULL if the file could not be read as text */
} InputCard;

/* `path` may be NULL, for an empty card. */
InputCard read_card(const char *path);

/* Makes the input's metadata describe the output. Returns the base model, or NULL. */
const char *update_metadata(const Plan *plan, const InputCard *input);

/* A new string, from SECTION_START to the end of SECTION_END's line. */
char *own_section(const Plan *plan, const InputCard *input, const char *base_model);
