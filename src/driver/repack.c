/* Repacking: codes go through a buffer that has one in each byte. The loops only move bits, so
 * the compiler's own vectors serve every tier. */
#include "driver.h"
#include "layout.h"

typedef struct RepackJob {
    const Matrix *to, *from;
    unsigned bits;
    size_t cols, runs_across; /* as walked: adjacent rows that end on a byte are one long row */
    size_t blocks, blocks_per_run;
} RepackJob;

typedef struct Segment {
    size_t row, col, count;
} Segment;

static uint8_t *run_address(const Matrix *m, Segment run) {
    return (uint8_t *)m->tensor->data + stored_row(m->rows.map, run.row) * m->geometry.row_bytes +
           run.col / 8 * m->geometry.stored_bits;
}

static size_t first_block(const Matrix *m, Segment run) {
    return run.row * m->geometry.blocks_across + run.col / m->geometry.block_cols;
}

/* ---- Bit streams. The codes are followed by zeros, up to a multiple of 4. ---- */

ALWAYS_INLINE void split_nibbles(uint8_t *restrict codes, const uint8_t *restrict packed,
                                 size_t count, bool high_first) {
    for (size_t i = 0; i < divide_up(count, 2); i++) {
        codes[2 * i + high_first] = packed[i] & 15;
        codes[2 * i + !high_first] = packed[i] >> 4;
    }
}

ALWAYS_INLINE void join_nibbles(uint8_t *restrict packed, const uint8_t *restrict codes,
                                size_t count, bool high_first) {
    for (size_t i = 0; i < divide_up(count, 2); i++)
        packed[i] = (uint8_t)(codes[2 * i + high_first] | codes[2 * i + !high_first] << 4);
}

ALWAYS_INLINE void split_four(uint8_t *codes, const uint8_t *packed, size_t bytes) {
    uint32_t word = 0;
    for (size_t i = 0; i < bytes; i++)
        word |= (uint32_t)packed[i] << 8 * i;
    word = (word & 0xfff) | (word << 4 & 0xfff0000);
    word = (word & 0x3f003f) | (word << 2 & 0x3f003f00);
    memcpy(codes, &word, sizeof word);
}

ALWAYS_INLINE void join_four(uint8_t *packed, const uint8_t *codes, size_t bytes) {
    uint32_t word = read_uint(codes, 0, 4);
    word = (word & 0x3f003f) | (word >> 2 & 0xfc00fc0);
    word = (word & 0xfff) | (word >> 4 & 0xfff000);
    memcpy(packed, &word, bytes);
}

/* ---- Runs ---- */

static void load_codes(const RepackJob *job, Segment run, uint8_t *restrict codes) {
    const Matrix *m = job->from;
    const mxcvt_packing packing = m->tensor->format.packing;
    if (packing == MXCVT_PACK_GGUF) {
        mxcvt_load_gguf(m, first_block(m, run), run.count / m->geometry.block_cols, codes);
        return;
    }
    const uint8_t *packed = run_address(m, run), mask = (uint8_t)((1U << job->bits) - 1);
    if (m->geometry.stored_bits == 8) {
        for (size_t i = 0; i < run.count; i++)
            codes[i] = packed[i] & mask;
    } else if (job->bits == 6) {
        for (size_t i = 0; i < run.count / 4; i++)
            split_four(codes + 4 * i, packed + 3 * i, 3);
        split_four(codes + run.count / 4 * 4, packed + run.count / 4 * 3, run.count % 4);
    } else if (packing == MXCVT_PACK_HIGH_FIRST) {
        split_nibbles(codes, packed, run.count, true);
    } else {
        split_nibbles(codes, packed, run.count, false);
    }
}

static void store_codes(const RepackJob *job, Segment run, const uint8_t *restrict codes) {
    const Matrix *m = job->to;
    const mxcvt_packing packing = m->tensor->format.packing;
    if (packing == MXCVT_PACK_GGUF) {
        mxcvt_store_gguf(m, first_block(m, run), run.count / m->geometry.block_cols, codes);
        return;
    }
    uint8_t *packed = run_address(m, run);
    if (m->geometry.stored_bits == 8) {
        memcpy(packed, codes, run.count);
    } else if (job->bits == 6) {
        for (size_t i = 0; i < run.count / 4; i++)
            join_four(packed + 3 * i, codes + 4 * i, 3);
        join_four(packed + run.count / 4 * 3, codes + run.count / 4 * 4, run.count % 4);
    } else if (packing == MXCVT_PACK_HIGH_FIRST) {
        join_nibbles(packed, codes, run.count, true);
    } else {
        join_nibbles(packed, codes, run.count, false);
    }
}

/* Whether the run's bytes are the same in both tensors, and all their bits are codes. */
static bool is_copy(const RepackJob *job, Segment run) {
    return job->to->tensor->format.packing == job->from->tensor->format.packing &&
           job->to->geometry.stored_bits == job->bits && run.count % 8 == 0;
}

static void move_codes(const RepackJob *job, size_t index) {
    const size_t col = index % job->runs_across * MAX_RUN;
    const Segment run = {index / job->runs_across, col, MIN(job->cols - col, MAX_RUN)};
    uint8_t codes[MAX_RUN + 4];
    if (is_copy(job, run)) {
        memcpy(run_address(job->to, run), run_address(job->from, run), run.count / 8 * job->bits);
        return;
    }
    load_codes(job, run, codes);
    memset(codes + run.count, 0, 4);
    store_codes(job, run, codes);
}

static void move_scales(const RepackJob *job, size_t first, size_t end) {
    uint8_t scales[MAX_RUN_BLOCKS * sizeof(float)];
    for (; first < end; first += MAX_RUN_BLOCKS) {
        mxcvt_load_scales(job->from, first, MIN(end - first, MAX_RUN_BLOCKS), scales);
        mxcvt_store_scales(job->to, first, MIN(end - first, MAX_RUN_BLOCKS), scales);
    }
}

/* Each run takes its share of the scales along, since GGUF's are in the same cache lines. */
static void repack_runs(void *argument, size_t first, size_t end) {
    const RepackJob *job = argument;
    for (size_t i = first; i < end; i++) {
        move_codes(job, i);
        move_scales(job, i * job->blocks_per_run, MIN((i + 1) * job->blocks_per_run, job->blocks));
    }
}

void mxcvt_move_codes(const Call *call, const Matrix *to, const Matrix *from, bool with_scales) {
    const Geometry *g = &to->geometry;
    const size_t rows = to->rows.count, cols = to->tensor->cols;
    const bool rows_join = cols % 8 == 0 && !g->scattered && !from->geometry.scattered;
    RepackJob job = {to, from, mxcvt_types[to->tensor->format.element].bits,
                     .cols = rows_join ? rows * cols : cols,
                     .blocks = with_scales ? g->blocks_down * g->blocks_across : 0};
    job.runs_across = divide_up(job.cols, MAX_RUN);
    mxcvt_zero_scale_padding(to);

    const size_t runs = (rows_join ? 1 : rows) * job.runs_across;
    if (runs == 0) {
        move_scales(&job, 0, job.blocks);
    } else {
        job.blocks_per_run = round_up(divide_up(job.blocks, runs), 4); /* as GGUF stores NVFP4's */
        mxcvt_run(repack_runs, &job, runs, rows * cols, threads_for_writing(call, &to->rows));
    }
}
