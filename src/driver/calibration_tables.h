/* The tables that calibrated rounding reads. */
#ifndef MXCVT_DRIVER_CALIBRATION_TABLES_H
#define MXCVT_DRIVER_CALIBRATION_TABLES_H

#include "core/feedback.h"
#include "geometry.h"

struct mxcvt_calibration {
    size_t cols, block, blocks;
    size_t rank;         /* padded */
    BlockModel models[]; /* in the order of rounding; their arrays follow */
};

static inline bool can_calibrate(const mxcvt_format *format, const Geometry *g) {
    return mxcvt_types[format->element].bits < 8 && format->scale != MXCVT_NONE &&
           g->block_rows == 1 && (g->block_cols == 16 || g->block_cols == 32);
}

#endif
