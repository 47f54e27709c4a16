/* The side files that describe the weights, and so must change with them. */
#pragma once

#include "destination.h"

/* Makes the destination's card and its texts, and lists them among its side files. */
void rewrite_side_files(Destination *destination);
