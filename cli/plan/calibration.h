/* Which statistics each step gets. */
#ifndef CLI_CALIBRATION_H
#define CLI_CALIBRATION_H

#include "request.h"
#include "step.h"

/* Gives the output's entries their inputs, and says which have none. Fails if the statistics are
 * another model's. */
void give_statistics(const Output *output, const Statistics *statistics, const Options *options);

#endif
