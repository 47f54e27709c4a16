/* Opening a file of statistics, of any kind. */
#ifndef CLI_OPEN_H
#define CLI_OPEN_H

#include "statistics.h"

/* Fails unless all its values are finite. `weights` are the model's. */
const Statistics *open_statistics(const char *path, const Model *model, const List *weights);

#endif
