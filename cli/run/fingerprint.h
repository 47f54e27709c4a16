/* Tells whether two runs would write the same files. */
#ifndef CLI_FINGERPRINT_H
#define CLI_FINGERPRINT_H

#include "plan/plan.h"

/* A line of text. */
char *fingerprint(const Plan *plan);

#endif
