/* A progress bar, drawn only on a terminal. Any thread may call these. */
#pragma once

#include <stdbool.h>

void begin_progress(double total_bytes);
void advance_progress(double bytes);
/* For one thread. Returns false if the bar has ended. */
bool wait_for_progress(double bytes);
void end_progress(void);
