/* Tells whether two runs would write the same files. */
#pragma once

#include "plan/plan.h"

/* A line of text. */
char *fingerprint(const Plan *plan);
