/* Makes the tables that fast paths decode by. The general kernel works out their values, so the two
 * cannot disagree. */
#ifndef MXCVT_DRIVER_DECODE_LUT_H
#define MXCVT_DRIVER_DECODE_LUT_H

#include "walk.h"

/* Constant during a call. */
typedef struct LutSetup {
    const Walk *walk;
    size_t entries; /* SHORT_LUT, LONG_LUT, or 0 */
    DecodeKernel *decode;
    Codec codec; /* each table's codes are a block */
} LutSetup;

enum { LUT_ROOM = 256 * 2 * SHORT_LUT }; /* a short table for every one-byte scale */

/* One thread's tables. */
typedef struct Luts {
    _Alignas(64) uint8_t tables[LUT_ROOM];
    uint16_t offsets[MAX_RUN / SHORT_LUT + SLACK]; /* of each block's table */
    const LutSetup *setup;

    /* For one-byte scales. The first table is for code 0, which blocks of zeros have, and the one
     * at i is for code base + i. Those of codes [first, end) are made. */
    unsigned base, first, end;
} Luts;

/* Returns the fast path that suits the walk, or NULL. */
FastKernel *mxcvt_plan_luts(LutSetup *setup, const Walk *walk);

static inline void open_luts(Luts *luts, const LutSetup *setup) {
    luts->setup = setup;
    luts->base = luts->first = luts->end = 0;
}

/* Each sets the offsets of some blocks, or returns false. The first makes a table for every one. */
bool mxcvt_luts_for_factors(Luts *luts, const float *factors, size_t blocks);
bool mxcvt_luts_for_codes(Luts *luts, const uint8_t *codes, size_t blocks);

#endif
