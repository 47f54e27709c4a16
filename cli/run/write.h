/* Writes a plan's files. */
#pragma once

#include "destination.h"

/* Returns how many bytes of input it read, which is less after --resume. */
double write_output(const Destination *destination);
