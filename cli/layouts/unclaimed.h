/* The tensors that no scheme claimed. Most are plain weights, but not all. */
#pragma once

#include "layout.h"

/* Claims as extras those that mean nothing once the quantized weights are decoded. Fails if any
 * holds codes, since codes that are copied without their scales being applied are a ruined model.
 */
void settle_unclaimed(const Files *files, const Layout *layout, const Markers *markers,
                      Weights quantized, Tensors *extras);
