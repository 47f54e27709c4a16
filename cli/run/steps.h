/* Carries out a shard's steps, in pieces, on several threads. */
#ifndef CLI_STEPS_H
#define CLI_STEPS_H

#include "plan/shards.h"

/* Writes all but the header. The shard's file is open. */
void run_steps(const OutputShard *shard, size_t threads);

/* How much input the step reads, by the progress bar's count. */
double step_bytes(const Step *step);

#endif
