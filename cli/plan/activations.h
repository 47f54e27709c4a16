/* How an engine is to quantize activations, and the scales of them that a checkpoint holds. */
#ifndef CLI_ACTIVATIONS_H
#define CLI_ACTIVATIONS_H

#include "layouts/checkpoint.h"
#include "step.h"

/* Gives each step its kept_scale: the source's, if it keeps its format, or else its siblings'. */
void find_kept_scales(const Output *output);

/* Whether statistics would give any of the output's weights a scale of activations. */
bool measures_input_scales(const Output *output);

/* Keeps the source's dynamic activations, and gives the entries their scales: the source's, or
 * else from the statistics. A scale is guessed, with a note, only if the user asks for one. */
void settle_activations(Output *output, const Checkpoint *input, bool has_maxima);

#endif
