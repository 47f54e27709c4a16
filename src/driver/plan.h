/* Decides which shortcuts suit a call that encodes, and prepares their tables. */
#ifndef MXCVT_DRIVER_PLAN_H
#define MXCVT_DRIVER_PLAN_H

#include "check.h"

/* The fused slot that suits `elements` of `wide`, or NULL. Where there is no scale, it is to be
 * given E8M0_ONE. The plan reads its scales, unless the caller changes that. */
QuantizeShortcut *mxcvt_make_plan(Plan *plan, const Call *call, mxcvt_type wide, size_t elements,
                                  const Codec *codec, const ScaleRule *rule);

bool mxcvt_can_divide(const Call *call, mxcvt_type wide, const Codec *codec);

/* Returns false if a factor is too extreme. */
bool mxcvt_make_divisors(Divisor *divisors, const Kernels *kernels, const float *factors,
                         size_t count, const TypeInfo *element);

#endif
