/* What the kernel of calibrated rounding works on. docs/numerics.md defines the result.
 *
 * A row's blocks depend on one another, but rows do not. So the kernel rounds one block in each row
 * of a band, and every array has a row in each lane. */
#ifndef MXCVT_CORE_FEEDBACK_H
#define MXCVT_CORE_FEEDBACK_H

#include "types.h"

enum {
    BAND_ROWS = 32,
    MAX_CALIBRATED_BLOCK = 32,
    RANK_MULTIPLE = 4,      /* a rank is padded to a multiple of this */
    CANDIDATES_AT_ONCE = 3, /* their number is a multiple of this */
};

/* What the inputs mean for one block of columns. Its arrays are in the order of rounding. */
typedef struct BlockModel {
    size_t index;                          /* of the block in a row */
    uint32_t importance;                   /* the bits of its largest mean square */
    uint8_t columns[MAX_CALIBRATED_BLOCK]; /* in the block, for each turn */
    uint8_t turns[MAX_CALIBRATED_BLOCK];   /* the reverse */
    const float *weights;                  /* [block]: what a squared error costs */
    const float *gains;                    /* [block][rank]: from the drift to the targets */
    const float *couplings;                /* [block][block]: from earlier columns' misses */
    const float *factors;                  /* [rank][block]: from errors to the drift */
} BlockModel;

/* Constant during a call. */
typedef struct Feedback {
    mxcvt_type wide;
    size_t block, rank;
    const TypeInfo *element;
    bool e8m0;
    float tensor_scale;
    uint32_t carry;            /* as in ScaleRule */
    int first_step, last_step; /* the candidates, from the code that a maximum gives */
    int least_code, most_code;
    uint8_t first_bits[MAX_CALIBRATED_BLOCK]; /* of each column's code, in the block's bytes */
} Feedback;

typedef float BandRow[BAND_ROWS];

typedef struct Band {
    /* All that a row's past errors mean for its future: their sum, weighted by the factors. */
    _Alignas(64) BandRow drift[MXCVT_MAX_RANK];
    /* The kernel's scratch. It reads all its input before it writes `targets`. */
    BandRow values[MAX_CALIBRATED_BLOCK], targets[MAX_CALIBRATED_BLOCK];
    /* Its results: the block's packed codes, with a word to spare, and the scale's code. */
    uint32_t words[MAX_CALIBRATED_BLOCK / 4 + 1][BAND_ROWS], scales[BAND_ROWS];
} Band;

typedef void FeedbackKernel(Band *band, const uint8_t *src, size_t row_bytes,
                            const BlockModel *model, const Feedback *feedback);

FeedbackKernel mxcvt_scalar_feedback;

#endif
