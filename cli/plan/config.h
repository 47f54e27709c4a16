/* The JSON files of an output folder. */
#ifndef CLI_CONFIG_H
#define CLI_CONFIG_H

#include "plan.h"

char *make_config(const Plan *plan);
char *make_index(const Plan *plan, const List *tensors);

#endif
