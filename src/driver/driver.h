/* What the entry points call. Arguments have been checked, and whatever takes a Call needs the
 * default floating-point mode, but for mxcvt_move_codes(). */
#ifndef MXCVT_DRIVER_DRIVER_H
#define MXCVT_DRIVER_DRIVER_H

#include "matrix.h"
#include "system/cpu.h"

/* ---- Tiers ---- */

enum { ISA_COUNT = MXCVT_ISA_AVX512ICL + 1 };

/* The library's only state, written once. */
typedef struct Machine {
    Cpu cpu;
    const Kernels *usable[ISA_COUNT]; /* NULL if it cannot run; AUTO's entry is the default */
} Machine;

extern const char *const mxcvt_isa_names[ISA_COUNT];
const Machine *mxcvt_machine(void);

/* ---- Threads ---- */

typedef void Worker(void *job, size_t first_task, size_t end_task);

/* `elements`, the size of the whole job, decides how many of `threads` are worth using. */
void mxcvt_run(Worker *worker, void *job, size_t tasks, size_t elements, Threads threads);

/* ---- Tensors ---- */

/* Returns the tensor scale. */
float mxcvt_encode_matrix(const Call *call, const Matrix *matrix);
void mxcvt_decode_matrix(const Call *call, const Matrix *matrix);
void mxcvt_move_codes(const Call *call, const Matrix *to, const Matrix *from, bool with_scales);

/* As f32 bits: F32_INF or more if there is an Inf or a NaN. */
uint32_t mxcvt_find_amax(const Call *call, const void *src, mxcvt_type type, size_t rows,
                         size_t cols, size_t stride);

static inline uint32_t matrix_amax(const Call *call, const Matrix *m) {
    return mxcvt_find_amax(call, m->wide_buffer.start, m->type, m->rows.count, m->tensor->cols,
                           m->stride);
}

/* ---- Flat arrays ---- */

/* Packed-8's unaligned arrays, with a uint32_t for each block. */
typedef struct Pk8Words {
    const uint8_t *scales;
    unsigned scale_shift;  /* of the E8M0 code within its word */
    const uint8_t *random; /* or NULL */
} Pk8Words;

/* `pk8` is NULL in a plain cast. */
void mxcvt_convert_array(const Call *call, void *dst, mxcvt_type to, const void *src,
                         mxcvt_type from, size_t count, const Pk8Words *pk8);

/* ---- Calibrated rounding ---- */

struct mxcvt_calibration {
    size_t cols, block, blocks;
    size_t rank;         /* padded */
    BlockModel models[]; /* in the order of rounding; their arrays follow */
};

mxcvt_status mxcvt_make_calibration(mxcvt_calibration **calibration, const Geometry *geometry,
                                    size_t cols, const float *mean_squares, const float *factors,
                                    size_t rank);

/* Returns the tensor scale. */
float mxcvt_encode_calibrated(const Call *call, const Matrix *matrix,
                              const mxcvt_calibration *calibration, uint32_t amax);

#endif
