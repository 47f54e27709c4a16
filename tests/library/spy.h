/* Runs a call on every tier that has fast paths, against the scalar tier, and watches the slots: a
 * fast path that always declined would give the right bytes too. */
#ifndef SPY_H
#define SPY_H

#include "support.h"

/* What a tier's fast paths must do with the call's elements. */
typedef enum Demand { ANY_SHARE, SOME, ALL } Demand;

/* `tensor` holds any given scales, and receives the result. */
void spy_on_quantize(mxcvt_tensor *tensor, const void *src, mxcvt_type wide, mxcvt_options options,
                     Demand demand);

/* `demand` binds the tiers that have a fast decoder for these types. */
void spy_on_dequantize(const mxcvt_tensor *tensor, mxcvt_type wide, mxcvt_options options,
                       Demand demand);

/* `tensor` has one row, in blocks of 8 or with no scale, and receives the result of packed-8 or of
 * a cast. */
void spy_on_flat_encoding(mxcvt_tensor *tensor, const void *src, mxcvt_type wide, Demand demand);

/* The share of blocks that the nvfp4_search has left to the definition, since this was last asked.
 */
double share_left_unsure(void);

bool any_tier_has_fast_paths(void);

#endif
