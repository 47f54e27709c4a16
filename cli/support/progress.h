/* A progress bar on a terminal. Any thread may call these. */
#pragma once

#include <stdbool.h>

/* With `always`, a file or a pipe gets a line for each percent, at most once a second. */
void begin_progress(double total_bytes, bool always);
void advance_progress(double bytes);
/* For one thread. Returns false if the bar has ended. */
bool wait_for_progress(double bytes);
void end_progress(void);
