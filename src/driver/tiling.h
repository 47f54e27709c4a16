/* Cuts a matrix into the runs that kernels take. All tails and edges are handled here.
 *
 * A tile is what a thread takes at a time: whole blocks, few enough for their scales to fit in
 * scratch. A span is one kernel call's part of a tile: part of one row, or a stack of short rows.
 * One that is not a multiple of RUN_MULTIPLE in contiguous memory is staged: copied through a
 * buffer, where each row is padded with zeros to whole blocks.
 */
#ifndef MXCVT_DRIVER_TILING_H
#define MXCVT_DRIVER_TILING_H

#include "matrix.h"

enum {
    MAX_STAGED = 1024, /* elements */
    STAGE_BYTES = MAX_STAGED * sizeof(float),
};

typedef struct Tiling {
    size_t rows, cols;                /* as walked: a matrix whose rows join up is one long row */
    size_t block_rows, blocks_across; /* zero when no tile has scales of its own */
    unsigned block_shift;
    size_t parts; /* the kernels take each block as so many of 2^block_shift */
    bool contiguous;
    size_t grain, max_span;
    size_t pitch; /* of stacked rows; zero if rows are not stacked */
    size_t stack;
    size_t tile_rows, tile_cols, tiles;
} Tiling;

typedef struct Tile {
    size_t row, col, rows, cols;
    size_t first_block, blocks; /* in the matrix's row-major grid of blocks */
} Tile;

typedef struct Span {
    size_t row, col, rows, cols;
    size_t pitch;
    size_t count; /* what the kernel takes, padding included */
    size_t block; /* its first, counted from the tile's */
    bool staged;
} Span;

/* One of the arrays that a tiling walks. Name every field of a new one: GCC clears and copies a
 * partial literal in ways that cost a small call a third of its time. */
typedef struct Plane {
    uint8_t *base;
    size_t row_bytes;
    unsigned bits;
    RowMap map;
    NarrowKernel *narrow; /* for f64, every span of which is staged as it is read */
} Plane;

/* `stride` is in elements. */
static inline Plane wide_plane(const Kernels *kernels, const void *base, mxcvt_type type,
                               size_t stride) {
    return (Plane){(uint8_t *)base,
                   stride * source_bytes(type),
                   mxcvt_types[type].bits,
                   {0, NULL},
                   type == MXCVT_F64 ? kernels->narrow_to_odd : NULL};
}

/* For walking an array that is no tensor: one row, in blocks of `block` or as a whole. */
static inline Geometry flat_geometry(uint32_t block) {
    const uint32_t block_rows = block == MXCVT_WHOLE_AXIS ? block : 1;
    return (Geometry){
        .block_rows = block_rows, .block_cols = block, .blocks_across = 1, .stored_bits = 8};
}

/* `small_spans` limits every span to MAX_STAGED and to MAX_RUN_BLOCKS, for callers with buffers of
 * their own. */
void mxcvt_plan_tiles(Tiling *tiling, const Geometry *geometry, size_t rows, size_t cols,
                      size_t stride, mxcvt_type type, bool small_spans);

/* For kernels that take longer runs, or more blocks, than the general ones. */
void mxcvt_widen_tiles(Tiling *tiling, size_t cols);

Tile mxcvt_find_tile(const Tiling *tiling, size_t index);

/* Fills in the tile that starts at its row and col. */
static inline void size_tile(const Tiling *t, Tile *tile) {
    tile->rows = MIN(t->tile_rows, t->rows - tile->row);
    tile->cols = MIN(t->tile_cols, t->cols - tile->col);
    tile->first_block = tile->blocks = 0;
    if (t->block_rows == 0)
        return;
    const bool one_across = t->block_shift == ONE_BLOCK;
    tile->first_block = (tile->row >> __builtin_ctzll(t->block_rows)) * t->blocks_across +
                        (tile->col >> t->block_shift);
    tile->blocks = one_across ? 1 : ((tile->cols - 1) >> t->block_shift) + 1;
    if (t->block_rows == 1)
        tile->blocks *= tile->rows;
    if (t->parts > 1) {
        tile->first_block /= t->parts;
        tile->blocks /= t->parts;
    }
}

static inline void next_tile(const Tiling *t, Tile *tile) {
    tile->col += tile->cols;
    if (tile->col == t->cols) {
        tile->col = 0;
        tile->row += tile->rows;
    }
    size_tile(t, tile);
}

/* Consumes `first`. */
#define FOR_EACH_TILE(tile, tiling, first, end)                                                    \
    for (Tile tile = mxcvt_find_tile(tiling, first); (first) < (end);                              \
         ++(first) < (end) ? next_tile(tiling, &(tile)) : (void)0)

static inline bool has_column_blocks(const Tiling *t) { return t->block_shift == 0; }

/* The tile's blocks as the kernels count them, with those that pad its last span. */
static inline size_t padded_blocks(const Tiling *tiling, const Tile *tile) {
    return round_up(tile->blocks * tiling->parts, ((tiling->grain - 1) >> tiling->block_shift) + 1);
}

/* From an entry for each part to one for each block, and back. */
void mxcvt_merge_parts(const Tiling *tiling, const Tile *tile, uint32_t *maxima);
void mxcvt_spread_to_parts(const Tiling *tiling, const Tile *tile, float *factors);

static inline Span span_at(const Tiling *t, const Tile *tile, size_t row, size_t col) {
    Span span = {.row = row, .col = col};
    const size_t left = tile->col + tile->cols - col;
    span.rows = MIN(t->stack, tile->row + tile->rows - row);
    span.cols = t->pitch || left < t->grain ? left : MIN(left & -t->grain, t->max_span);
    span.pitch = t->pitch ? t->pitch : span.cols;
    span.count = round_up(span.rows * span.pitch, t->grain);
    span.block = t->block_shift == ONE_BLOCK ? 0 : (col - tile->col) >> t->block_shift;
    span.staged = span.count != span.rows * span.cols || (span.rows > 1 && !t->contiguous);
    return span;
}

/* After the last, its rows are 0. */
static inline void next_span(const Tiling *t, const Tile *tile, Span *span) {
    const size_t col = span->col + span->cols, row = span->row + span->rows;
    if (col < tile->col + tile->cols)
        *span = span_at(t, tile, span->row, col);
    else if (row < tile->row + tile->rows)
        *span = span_at(t, tile, row, tile->col);
    else
        span->rows = 0;
}

#define FOR_EACH_SPAN(span, tiling, tile)                                                          \
    for (Span span = span_at(tiling, tile, (tile)->row, (tile)->col); (span).rows > 0;             \
         next_span(tiling, tile, &(span)))

static inline uint8_t *span_address(const Plane *plane, const Span *span) {
    return plane->base + stored_row(plane->map, span->row) * plane->row_bytes +
           span->col / 8 * plane->bits;
}

static inline uint8_t *tile_address(const Plane *plane, const Tile *tile) {
    return span_address(plane, &(Span){.row = tile->row, .col = tile->col});
}

/* The general kernels' spans of column blocks are short, and lie a row apart, where kernels do not
 * look. */
static inline void prefetch_down_columns(const Tiling *t, const Plane *plane, const Span *span) {
    if (has_column_blocks(t) && t->tile_rows > 1 && t->tile_cols <= MAX_COLUMN_BLOCKS)
        prefetch(span_address(plane, span), 4 * plane->row_bytes, span->cols / 8 * plane->bits);
}

/* Pads with zeros. */
void mxcvt_stage_in(uint8_t *buffer, const Plane *plane, const Span *span);
void mxcvt_stage_out(const uint8_t *buffer, const Plane *plane, const Span *span);

static inline bool is_read_in_place(const Plane *plane, const Span *span) {
    return !span->staged && !plane->narrow;
}

/* Where a kernel should read the span. */
static inline const uint8_t *read_span(uint8_t *buffer, const Plane *plane, const Span *span) {
    if (is_read_in_place(plane, span))
        return span_address(plane, span);
    mxcvt_stage_in(buffer, plane, span);
    return buffer;
}

#endif
