/* Writes a plan's files. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "destination.h"

/* Returns how many bytes of input it read, which is less after --resume. */
double write_output(const Destination *destination);

#endif
