#include "encoded.h"

#include "support/crew.h"
#include "support/message.h"

enum { CUBLAS_TILE_ROWS = 128 };

Grid make_grid(size_t rows, size_t cols, size_t row_grain, size_t wanted_elements) {
    Grid grid = {.rows = rows, .cols = cols};
    if (rows == 0 || cols == 0)
        return grid;
    grid.piece_rows = MAX(round_down(wanted_elements / cols, row_grain), row_grain);
    const size_t fitting = MAX_PIECE / MIN(grid.piece_rows, rows);
    grid.piece_cols = cols <= fitting ? cols : round_down(fitting, COL_GRAIN);
    grid.across = divide_up(cols, grid.piece_cols);
    grid.pieces = grid.across * divide_up(rows, grid.piece_rows);
    return grid;
}

Window grid_piece(const Grid *grid, size_t index) {
    const size_t row = index / grid->across * grid->piece_rows,
                 col = index % grid->across * grid->piece_cols;
    return (Window){{row, MIN(grid->piece_rows, grid->rows - row), 1},
                    {col, MIN(grid->piece_cols, grid->cols - col), 1}};
}

size_t row_grain(const Encoded *encoded) {
    const mxcvt_format *format = &encoded->whole.format;
    if (format->scale_layout == MXCVT_SCALES_CUBLAS)
        return CUBLAS_TILE_ROWS;
    return encoded->scheme && format->block_rows != MXCVT_WHOLE_AXIS ? format->block_rows : 1;
}

uint64_t encoded_size(const Encoded *encoded) {
    return encoded->data->size + (encoded->scales ? encoded->scales->size : 0) +
           (encoded->tensor_scale ? encoded->tensor_scale->size : 0);
}

mxcvt_tensor window_tensor(const Encoded *encoded, Window window, void *data, void *scales) {
    mxcvt_tensor tensor;
    check(mxcvt_tensor_init(&tensor, &encoded->whole.format, window.rows.count, window.cols.count),
          encoded->data->name);
    tensor.data = data;
    tensor.scales = scales;
    tensor.tensor_scale = encoded->whole.tensor_scale;
    return tensor;
}

/* `lines` runs of `width` bytes, `pitch` apart in the file and adjacent in memory. */
static void move_lines(const Stored *tensor, uint64_t offset, size_t pitch, size_t width,
                       size_t lines, char *memory, Direction direction) {
    const size_t together = width == pitch ? lines : 1;
    for (size_t line = 0; line < lines; line += together) {
        if (direction == READ)
            read_stored(tensor, memory + line * width, together * width, offset + line * pitch);
        else
            write_stored(tensor, memory + line * width, together * width, offset + line * pitch);
    }
}

void move_plain(const Stored *tensor, size_t cols, Window window, void *values,
                Direction direction) {
    const size_t size = tensor->dtype->bits / 8;
    move_lines(tensor, (window.rows.first * cols + window.cols.first) * size, cols * size,
               window.cols.count * size, window.rows.count, values, direction);
}

void move_quantized(const Encoded *encoded, Window window, mxcvt_tensor *piece,
                    Direction direction) {
    const mxcvt_tensor *whole = &encoded->whole;
    const mxcvt_format *format = &whole->format;
    /* The sizes of the part above and to the left are the window's offsets. */
    const Window corner = {.rows.count = window.rows.first, .cols.count = window.cols.first};
    const mxcvt_tensor before = window_tensor(encoded, corner, NULL, NULL);
    move_lines(encoded->data, before.rows * whole->row_bytes + before.row_bytes, whole->row_bytes,
               piece->row_bytes, piece->rows, piece->data, direction);

    /* In the cuBLAS layout, a band of rows is one line of tiles. */
    const size_t band = format->scale_layout == MXCVT_SCALES_CUBLAS ? CUBLAS_TILE_ROWS : 1;
    const size_t unit = band * encoded->scales->dtype->bits / 8;
    const size_t line = format->block_rows == MXCVT_WHOLE_AXIS ? 0 : before.scale_rows / band;
    const size_t col = format->block_cols == MXCVT_WHOLE_AXIS ? 0 : before.scale_cols;
    move_lines(encoded->scales, (line * whole->scale_cols + col) * unit, whole->scale_cols * unit,
               piece->scale_cols * unit, piece->scale_rows / band, piece->scales, direction);
}
