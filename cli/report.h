/* What quantize, dequantize and repack say about a plan. */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include "plan/plan.h"

/* A line for each weight. */
void list_steps(const Plan *plan);

/* How much is quantized, and why the rest is not. Fails if nothing is. */
void describe_selection(const Plan *plan);

/* Fails if no engine loads the output, unless the user chose its activations so. */
void check_loaders(const Plan *plan);
void describe_loaders(const Plan *plan);

#endif
