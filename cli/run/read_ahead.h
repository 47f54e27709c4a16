/* Has the system read the input into its cache a little before it is converted, so that the disk
 * and the CPUs work at once. It is only a hint, and costs the process no memory. */
#pragma once

#include "plan/step.h"

/* `steps` are in the order that they will run, and the progress bar has begun. */
void begin_reading_ahead(Steps steps);
/* After the progress bar has ended. */
void end_reading_ahead(void);
