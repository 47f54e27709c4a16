/* The side files that describe the weights, and so must change with them. */
#pragma once

#include "side_files.h"

/* Gives them their new texts, and adds a card if they have none. */
void rewrite_side_files(const Plan *plan, SideFiles *side);
