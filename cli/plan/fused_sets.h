/* The weights that an engine treats as one: siblings that it joins into a matrix, and a layer's
 * experts, with the shared ones where it may fuse those. */
#pragma once

#include "step.h"

typedef LIST(Step *) Sets;

/* Each quantized step is in one. If nothing fuses, only a layer's experts are together. */
Sets sets_with_one_format(Steps steps, const Model *model, bool fuses);

/* A set has the highest choice of any member. */
void spread_choices(Steps steps, const Model *model);

/* If one of a set is not to be encoded, none is. */
void spread_reasons(Steps steps, const Model *model);

/* For steps that have their schemes. A set keeps its codes only if all of it does, alike, and
 * engines read its scales. Otherwise it is encoded again or, if the user spared it, decoded. Then
 * the steps that share a tensor-level scale are linked in rings. */
void settle_sets(Steps steps, const Model *model);

/* Engines give a joined matrix one scale of activations, and may give a layer's experts one. */
void share_input_maxima(Steps steps, const Model *model);
/* So a member without a kept scale, such as an expert that saw no token, gets the largest. */
void share_kept_scales(Steps steps, const Model *model);
