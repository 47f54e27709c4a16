/* Runs a job's units of work, on one thread or several. All of the library's floating-point
 * arithmetic happens inside mxcvt_run, which provides the default mode. */
#ifndef MXCVT_DRIVER_THREADS_H
#define MXCVT_DRIVER_THREADS_H

#include "core/common.h"

typedef void Worker(void *job, size_t first_lane, size_t end_unit);

/* `elements`, the size of the whole job, decides how many of `threads` are worth starting. */
void mxcvt_run(Worker *worker, void *job, size_t units, size_t elements, uint32_t threads);

#endif
