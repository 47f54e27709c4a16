/* Each tier's kernels, one at a time. */
#ifndef BENCH_SLOTS_H
#define BENCH_SLOTS_H

/* Adds slot/NAME/WIDE/VARIANT/TIER/OVERRIDDEN for every slot that a tier fills. */
void add_slots(void);

#endif
