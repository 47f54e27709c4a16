/* Flushes a file while more of it is being converted, so that little is left to wait for at its
 * end. */
#pragma once

#include "support/file.h"

/* Does nothing if the last flush is still under way. */
void flush_in_background(const File *file);
/* Before the file is closed. Fails if a flush did. */
void await_flush(void);
