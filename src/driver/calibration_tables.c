/* From statistics of a layer's inputs to the tables of core/feedback.h.
 *
 * A row's error e costs e'He, and H is modelled as diag(d) + UU'. If later columns make up for it
 * as well as they can, the drift s = U'e of earlier ones still costs s'Ps. P is I after the last
 * column, and a recursion from there back gives each column's tables, with no cols x cols matrix.
 */
#include <stdlib.h>

#include "driver.h"

/* Inputs that were not sampled are less alike than those that were. So each column keeps a share of
 * its mean square to itself, and of a typical column's. The floor keeps every table finite. */
static const double OWN_SHARE = 0.1, TYPICAL_SHARE = 0.1, FLOOR = 0x1p-40;

typedef struct Solver {
    mxcvt_calibration *calibration;
    const uint8_t *mean_squares, *factors;
    size_t rank; /* as given */
    double unit; /* a power of two that brings the largest input near 1 */
    double damping;
    double *p; /* [rank][rank] */
} Solver;

static float float_at(const uint8_t *array, size_t index) {
    return float_of(read_uint(array, index, sizeof(float)));
}

/* Bits, which sort as the values do. Columns past the last, which pad its block, have no inputs. */
static uint32_t importance(const Solver *s, size_t col) {
    return col < s->calibration->cols ? read_uint(s->mean_squares, col, 4) & F32_MAGNITUDE : 0;
}

/* A factor's square is a part of the mean square, so twice that is no rounding error. */
static bool statistics_hold(const Solver *s) {
    for (size_t col = 0; col < s->calibration->cols; col++) {
        double shared = 0;
        for (size_t a = 0; a < s->rank; a++) {
            const double factor = float_at(s->factors, col * s->rank + a);
            shared += factor * factor;
        }
        const double mean_square = float_at(s->mean_squares, col);
        if (importance(s, col) >= F32_INF || mean_square < 0 ||
            !(shared <= 2 * mean_square + 0x1p-126))
            return false;
    }
    return true;
}

/* The mean of floats' bits is near their geometric mean, which a few huge channels do not move. */
static void find_magnitudes(Solver *s) {
    uint64_t sum = 0, count = 0;
    uint32_t largest = F32_MIN_NORMAL;
    for (size_t col = 0; col < s->calibration->cols; col++) {
        sum += importance(s, col);
        count += importance(s, col) > 0;
        largest = MAX(largest, importance(s, col));
    }
    s->unit = float_of((190 - (largest >> 24)) << 23);
    const double typical = float_of((uint32_t)(sum / MAX(count, 1)));
    s->damping = TYPICAL_SHARE * typical * s->unit * s->unit + FLOOR;
}

/* ---- The order: columns with large inputs go first, so that others absorb their errors ---- */

static void order_columns(const Solver *s, BlockModel *model) {
    const size_t block = s->calibration->block;
    uint32_t keys[MAX_CALIBRATED_BLOCK];
    model->importance = 0;
    for (size_t j = 0; j < block; j++) {
        keys[j] = importance(s, model->index * block + j);
        model->importance = MAX(model->importance, keys[j]);
    }
    for (size_t j = 0; j < block; j++) {
        uint8_t turn = 0;
        for (size_t i = 0; i < block; i++)
            turn += keys[i] + (i < j) > keys[j];
        model->turns[j] = turn;
        model->columns[turn] = (uint8_t)j;
    }
}

static int by_importance(const void *a, const void *b) {
    const BlockModel *x = a, *y = b;
    if (x->importance != y->importance)
        return x->importance > y->importance ? -1 : 1;
    return x->index < y->index ? -1 : 1;
}

/* ---- The recursion ---- */

/* Reads the column's factors into `u`, and returns its d. */
static double read_column(const Solver *s, size_t col, double *u) {
    const double mean_square = float_of(importance(s, col)) * s->unit * s->unit;
    double shared = 0;
    for (size_t a = 0; a < s->calibration->rank; a++) {
        const bool is_given = a < s->rank && col < s->calibration->cols;
        u[a] = is_given ? float_at(s->factors, col * s->rank + a) * s->unit : 0;
        shared += u[a] * u[a];
    }
    return MAX(mean_square - shared, 0) + OWN_SHARE * mean_square + s->damping;
}

/* weight = d + u'Pu, gain = Pu / weight, and P loses what the column can make up for. */
static double step_back(double *restrict p, float *gains, const double *u, double d, size_t rank) {
    double pu[MXCVT_MAX_RANK], weight = 0;
    memset(pu, 0, rank * sizeof *pu);
    for (size_t b = 0; b < rank; b += RANK_MULTIPLE) {
        const double *rows = p + b * rank;
        for (size_t a = 0; a < rank; a++)
            pu[a] += rows[a] * u[b] + rows[rank + a] * u[b + 1] + rows[2 * rank + a] * u[b + 2] +
                     rows[3 * rank + a] * u[b + 3];
    }
    for (size_t a = 0; a < rank; a++)
        weight += u[a] * pu[a];
    weight = d + MAX(weight, 0);
    const double inverse = 1 / weight;
    for (size_t b = 0; b < rank; b++) {
        const double gain = pu[b] * inverse;
        gains[b] = (float)gain;
        for (size_t a = 0; a < rank; a++)
            p[b * rank + a] -= gain * pu[a];
    }
    return weight;
}

static size_t floats_in_block(size_t block, size_t rank) {
    return block * (1 + 2 * rank + (rank > 0 ? block : 0));
}

static void model_block(const Solver *s, BlockModel *model, float *weights) {
    const size_t block = s->calibration->block, rank = s->calibration->rank;
    float *gains = weights + block, *factors = gains + block * rank,
          *couplings = factors + block * rank;
    double u[MXCVT_MAX_RANK] = {0};
    for (size_t j = block; j-- > 0;) {
        const double d = read_column(s, model->index * block + model->columns[j], u);
        weights[j] = (float)step_back(s->p, gains + j * rank, u, d, rank);
        for (size_t a = 0; a < rank; a++)
            factors[a * block + j] = (float)u[a];
    }

    /* The block's earlier columns take up part of the drift. With that out of the gains, all its
     * targets are known before any is rounded, and can choose the scale. */
    for (size_t j = 0; rank > 0 && j < block; j++) {
        float *restrict coupling = couplings + j * block, *restrict gain = gains + j * rank;
        for (size_t a = 0; a < rank; a++) {
            for (size_t i = 0; i < block; i++)
                coupling[i] += gain[a] * factors[a * block + i];
        }
        for (size_t i = 0; i < j; i++) {
            for (size_t a = 0; a < rank; a++)
                gain[a] -= coupling[i] * gains[i * rank + a];
        }
    }
    model->weights = weights;
    model->gains = gains;
    model->factors = factors;
    model->couplings = couplings;
}

static mxcvt_status solve(Solver *s) {
    mxcvt_calibration *c = s->calibration;
    if (!statistics_hold(s))
        return MXCVT_ERROR_STATISTICS;
    find_magnitudes(s);
    for (size_t b = 0; b < c->blocks; b++) {
        c->models[b].index = b;
        order_columns(s, &c->models[b]);
    }
    qsort(c->models, c->blocks, sizeof *c->models, by_importance);

    float *tables = (float *)(c->models + c->blocks);
    for (size_t a = 0; a < c->rank; a++)
        s->p[a * c->rank + a] = 1;
    for (size_t b = c->blocks; b-- > 0;)
        model_block(s, &c->models[b], tables + b * floats_in_block(c->block, c->rank));
    return MXCVT_OK;
}

mxcvt_status mxcvt_make_calibration(mxcvt_calibration **calibration, const Geometry *geometry,
                                    size_t cols, const float *mean_squares, const float *factors,
                                    size_t rank) {
    const size_t block = geometry->block_cols, padded = round_up(rank, RANK_MULTIPLE),
                 block_bytes = sizeof(BlockModel) + floats_in_block(block, padded) * sizeof(float);
    if (geometry->blocks_across > PTRDIFF_MAX / block_bytes - 1)
        return MXCVT_ERROR_TOO_LARGE;
    Solver s = {calloc(1, sizeof *s.calibration + geometry->blocks_across * block_bytes),
                (const uint8_t *)mean_squares, (const uint8_t *)factors, rank,
                .p = calloc(padded * padded + 1, sizeof *s.p)};
    mxcvt_status status = MXCVT_ERROR_OUT_OF_MEMORY;
    if (s.calibration && s.p) {
        *s.calibration = (mxcvt_calibration){cols, block, geometry->blocks_across, padded};
        status = solve(&s);
    }
    free(s.p);
    if (status == MXCVT_OK)
        *calibration = s.calibration;
    else
        free(s.calibration);
    return status;
}
