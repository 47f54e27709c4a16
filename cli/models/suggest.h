/* The known families that an unknown model resembles. */
#pragma once

#include "model.h"
#include "weights/weight.h"

/* The model_types of up to three, best first, whose blocks have the modules that its blocks do. */
Texts suggest_families(const Model *model, Weights weights);
