/* What the options ask quantize to write: a layout, a format in it, and a scale rule. */
#ifndef CLI_TARGET_H
#define CLI_TARGET_H

#include "plan.h"

/* Sets the plan's scheme and scale rule, or fails if they cannot serve its input. */
void choose_target(Plan *plan);

#endif
