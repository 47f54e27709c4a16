/* Carries out a shard's steps, in pieces, on several threads. */
#pragma once

#include "plan/plan.h"

/* Writes all but the header. The shard's file is open. */
void run_steps(const PlannedShard *shard, size_t threads);

/* How much input the step reads, by the progress bar's count. */
double step_bytes(const Step *step);
