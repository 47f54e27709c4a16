/* The file that python -m mxcvt.calibrate writes. docs/calibration.md describes it. */
#ifndef CLI_COLLECTED_H
#define CLI_COLLECTED_H

#include "statistics.h"

/* The shard's tensors are sorted by name, as are `weights`, which are the model's. */
const Statistics *read_collected(const Shard *shard, const Model *model, const List *weights);

#endif
