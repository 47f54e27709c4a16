/* The side files that say how a model is quantized: its card, and Mistral's params.json. */
#pragma once

#include "plan/plan.h"

/* Those of the side files that are not copied as they are, in the order of their names. A model
 * without a card gets one if an engine would load it wrongly. */
LIST(const TextFile) rewrite_side_files(const Plan *plan, Texts names);
