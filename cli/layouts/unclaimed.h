/* The tensors that no scheme claimed. Most are plain weights, but not all. */
#ifndef CLI_UNCLAIMED_H
#define CLI_UNCLAIMED_H

#include "layout.h"

/* Claims as extras those that mean nothing once the quantized weights are decoded. Fails if any
 * holds codes, since codes that are copied without their scales being applied are a ruined model.
 */
void settle_unclaimed(const Files *files, const Layout *layout, const Markers *markers,
                      const List *quantized, List *extras);

#endif
