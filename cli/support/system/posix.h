/* Beside the rest of system.h, what posix.c leaves to each system's own file. */
#pragma once

#include <sys/resource.h>
#include <sys/stat.h>

#include "support/system.h"

typedef struct Times {
    struct timespec written, changed;
} Times;

Times times_of(const struct stat *status);
/* Of this program's file, with no links in it, or NULL. */
char *own_path(void);
/* The highest limit on open files that can be set. */
rlim_t most_open_files(rlim_t hard_limit);
