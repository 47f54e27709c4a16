/* The output's model card: new metadata, a section of mxcvt's, and then the input's card.
 * docs/publishing.md describes it. It holds no local path. */
#pragma once

#include "plan/plan.h"

#define CARD_NAME "README.md"

typedef struct Card {
    const char *content;
    const char *base_model; /* NULL if it is not known */
    bool holds_input;       /* false if the input's card could not be read as text */
} Card;

/* `input_name` is that of the input's card, or NULL if there is none. */
Card make_card(const Plan *plan, const char *input_name);
