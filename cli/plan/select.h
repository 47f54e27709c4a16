/* Which weights quantize leaves as they are, and why. */
#ifndef CLI_SELECT_H
#define CLI_SELECT_H

#include "plan.h"

/* Fills the plan's steps. Those not to be quantized get a reason. */
void select_weights(Plan *plan, const List *weights);

Step *add_step(Plan *plan, const Weight *weight, const char *reason);

#endif
