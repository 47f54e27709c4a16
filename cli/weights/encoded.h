/* A matrix in a file, and moving a window of it to or from memory. */
#ifndef CLI_ENCODED_H
#define CLI_ENCODED_H

#include "containers/shard.h"
#include "scheme.h"

typedef struct Range {
    size_t first, count, step;
} Range;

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
Window grid_piece(const Grid *grid, size_t index);

/* A weight's tensors. A plain one has only data. */
typedef struct Encoded {
    const Scheme *scheme;
    Stored *data, *scales, *tensor_scale;
    mxcvt_tensor whole; /* without buffers */
} Encoded;

size_t row_grain(const Encoded *encoded);
uint64_t encoded_size(const Encoded *encoded);

/* A tensor of the window's size, on these buffers. */
mxcvt_tensor window_tensor(const Encoded *encoded, Window window, void *data, void *scales);

typedef enum Direction { READ, WRITE } Direction;

void move_plain(const Stored *tensor, size_t cols, Window window, void *values,
                Direction direction);
void move_quantized(const Encoded *encoded, Window window, mxcvt_tensor *piece,
                    Direction direction);

#endif
