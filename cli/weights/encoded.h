/* A matrix in a file, and moving a window of it to or from memory. */
#pragma once

#include "containers/shard.h"
#include "scheme.h"

typedef struct Range {
    size_t first, count, step;
} Range;

/* The least range with these multiples for ends that holds `range`. */
Range widened(Range range, size_t grain, size_t length);

typedef struct Window {
    Range rows, cols;
} Window;

/* Windows on a quantized matrix start on multiples of row_grain() and of this. */
enum { COL_GRAIN = 128 };

/* Cuts a matrix into pieces of at most MAX_PIECE elements: bands of whole rows where those fit. */
typedef struct Grid {
    size_t rows, cols, piece_rows, piece_cols, across, pieces;
} Grid;

Grid make_grid(size_t rows, size_t cols, size_t row_grain, size_t wanted_elements);
/* The same bands, uncut however long their rows are. */
Grid uncut(Grid grid);
Window grid_piece(const Grid *grid, size_t index);

/* A weight's tensors. A plain one has only data. */
typedef struct Encoded {
    const Scheme *scheme;
    Stored *data, *scales, *tensor_scale, *zero_points;
    Stored *input_scale; /* which is the model's own parameter, unless it is claimed */
    mxcvt_tensor whole;  /* without buffers */
    size_t matrix_rows;  /* a stack's matrices are folded into the rows */
} Encoded;

/* Integers, or FP8 in tiles that the library or the windows cannot take. `whole` then has only
 * the size of the codes. */
static inline bool has_odd_tiles(const Encoded *encoded) {
    return encoded->scheme && encoded->whole.format.scale == MXCVT_NONE;
}

/* The row of scales that such a row has. Tiles start again in each matrix. */
static inline size_t tile_row_of(const Encoded *encoded, size_t row) {
    const size_t tall = encoded->scheme->tile_rows, period = encoded->matrix_rows;
    return row / period * divide_up(period, tall) + row % period / tall;
}

/* Whether each matrix of a stack has its own lone scale. A window that is read lies in one. */
bool scales_each_matrix(const Encoded *encoded);

/* As they are stored, which may be as reciprocals. Without such a tensor, the first is 1. */
float stored_tensor_scale(const Encoded *encoded, size_t row);
void store_tensor_scale(const Encoded *encoded, size_t matrix, float stored);

static inline size_t count_tensor_scales(const Encoded *encoded) {
    return encoded->tensor_scale ? encoded->tensor_scale->size / sizeof(float) : 0;
}

size_t row_grain(const Encoded *encoded);
uint64_t encoded_size(const Encoded *encoded);

/* A tensor of the window's size, on these buffers. */
mxcvt_tensor window_tensor(const Encoded *encoded, Window window, void *data, void *scales);

typedef enum Direction { READ, WRITE } Direction;

void move_plain(const Stored *tensor, size_t cols, Window window, void *values,
                Direction direction);
void move_quantized(const Encoded *encoded, Window window, mxcvt_tensor *piece,
                    Direction direction);
