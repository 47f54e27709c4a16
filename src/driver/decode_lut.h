/* Decoding by luts. The general kernel works out their values, so the two cannot disagree. */
#ifndef MXCVT_DRIVER_DECODE_LUT_H
#define MXCVT_DRIVER_DECODE_LUT_H

#include "core/kernels.h"

enum { LUT_ROOM = 256 * 2 * SHORT_LUT };

typedef struct DecodeLuts {
    _Alignas(64) uint8_t luts[LUT_ROOM];
    uint16_t offsets[MAX_RUN_BLOCKS + SLACK]; /* of each block's lut */
    const Kernels *kernels;
    mxcvt_type wide;
    Codec codec;
    PaintShortcut *paint; /* NULL if painting does not suit the call */
    size_t entries;
    bool ready; /* for the blocks that it was last shown */

    /* For one-byte scales. The first lut is for code 0, which blocks of zeros have, and the
     * one at i is for code base + i. Those of codes [first, end) are made. */
    unsigned base, first, end;
} DecodeLuts;

/* `elements` is how many the luts will serve. */
void mxcvt_plan_painting(DecodeLuts *painter, const Kernels *kernels, mxcvt_type wide,
                         const Codec *codec, size_t elements);

/* Each gets the painter ready for some blocks, if it can. The first makes a lut for every one.
 */
void mxcvt_paint_by_factors(DecodeLuts *painter, const float *factors, size_t blocks);
void mxcvt_paint_by_codes(DecodeLuts *painter, const uint8_t *codes, size_t blocks,
                          mxcvt_type scale, float tensor_scale);

/* Returns false if the general kernel must decode this run. */
static inline bool paint_run(const DecodeLuts *painter, uint8_t *dst, const uint8_t *src,
                             size_t count, size_t first_block, const Codec *codec) {
    return painter->ready && count >= MIN_SHORTCUT_RUN &&
           painter->paint(dst, src, count, painter->offsets + first_block, painter->luts, codec);
}

#endif
