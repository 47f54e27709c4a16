/* What quantize, dequantize and repack print about a plan. */
#pragma once

#include "plan/summary.h"
#include "run/destination.h"

/* A line for each weight. */
void list_steps(const Plan *plan);
/* How much is quantized, and why the rest is not. */
void describe_selection(const Plan *plan, const Summary *summary);
void describe_fit(const Plan *plan);
void describe_side_files(const Destination *destination);
void describe_verdicts(const Plan *plan);

/* All of that, as docs/command.md describes it. */
void report_in_json(const Destination *destination);
