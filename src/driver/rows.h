/* Which of a tensor's rows a call works on. Walks number those from 0, and blocks likewise. */
#ifndef MXCVT_DRIVER_ROWS_H
#define MXCVT_DRIVER_ROWS_H

#include "geometry.h"

typedef struct RowMap {
    size_t first;
    const uint8_t *indices; /* unaligned int64_t, or NULL */
} RowMap;

static inline size_t stored_row(RowMap map, size_t row) {
    int64_t index = (int64_t)row;
    if (map.indices)
        memcpy(&index, map.indices + row * sizeof index, sizeof index);
    return map.first + (size_t)index;
}

typedef struct Rows {
    RowMap map;
    size_t count;
    unsigned shift;   /* stored row r has its scales in row r >> shift of the grid */
    bool cuts_blocks; /* some block has rows both among these and not */
} Rows;

static inline Rows all_rows(const Geometry *g, size_t count) {
    const unsigned beyond_any_row = 8 * sizeof(size_t) - 1;
    return (Rows){.count = count,
                  .shift =
                      is_one_block(g) ? beyond_any_row : (unsigned)__builtin_ctz(g->block_rows)};
}

/* From all rows to those wanted. The geometry's grid of blocks becomes theirs. */
mxcvt_status mxcvt_select_rows(Rows *rows, Geometry *geometry, const mxcvt_rows *wanted);

/* Makes each row a row of blocks, with the scales of those that it lies in. */
static inline void take_rows_singly(const Rows *rows, Geometry *geometry) {
    geometry->scattered = true;
    geometry->block_rows = 1;
    geometry->blocks_down = rows->count;
}

/* An index may repeat, and then its last turn must be the last write. */
static inline uint32_t threads_for_writing(const Rows *rows, uint32_t threads) {
    return rows->map.indices ? 1 : threads;
}

#endif
