#include "encoded.h"

#include "support/message.h"
#include "support/tasks.h"

enum { CUBLAS_TILE_ROWS = 128 };

Range widened(Range range, size_t grain, size_t length) {
    const size_t first = round_down(range.first, grain);
    const size_t end = round_up(range.first + (range.count - 1) * range.step + 1, grain);
    return (Range){first, MIN(end, length) - first, 1};
}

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

Grid uncut(Grid grid) {
    grid.pieces /= MAX(grid.across, 1);
    grid.piece_cols = grid.cols;
    grid.across = 1;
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
           (encoded->tensor_scale ? encoded->tensor_scale->size : 0) +
           (encoded->zero_points ? encoded->zero_points->size : 0);
}

bool scales_each_matrix(const Encoded *encoded) {
    const bool is_lone = encoded->whole.format.block_rows == MXCVT_WHOLE_AXIS;
    return (is_lone ? shape_elements(&encoded->scales->shape) : count_tensor_scales(encoded)) > 1;
}

float stored_tensor_scale(const Encoded *encoded, size_t row) {
    const size_t matrix = count_tensor_scales(encoded) > 1 ? row / encoded->matrix_rows : 0;
    float stored = 1;
    if (encoded->tensor_scale)
        read_stored(encoded->tensor_scale, &stored, sizeof stored, matrix * sizeof stored);
    return stored;
}

void store_tensor_scale(const Encoded *encoded, size_t matrix, float stored) {
    write_stored(encoded->tensor_scale, &stored, sizeof stored, matrix * sizeof stored);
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

/* Of a stack of matrices, each stored transposed. The window's columns count bytes. */
static void move_swapped(const Stored *tensor, size_t matrix_rows, size_t row_bytes, Window window,
                         char *memory, Direction direction) {
    const size_t width = window.cols.count, size = tensor->dtype->bits / 8;
    char *line = allocate(window.rows.count * size);
    for (size_t done = 0, rows; done < window.rows.count; done += rows) {
        const size_t matrix = (window.rows.first + done) / matrix_rows,
                     row = (window.rows.first + done) % matrix_rows;
        rows = MIN(matrix_rows - row, window.rows.count - done);
        for (size_t col = 0; col < width; col += size) {
            char *column = memory + done * width + col;
            for (size_t i = 0; direction == WRITE && i < rows; i++)
                memcpy(line + i * size, column + i * width, size);
            move_lines(tensor,
                       (matrix * row_bytes + window.cols.first + col) * matrix_rows + row * size, 0,
                       rows * size, 1, line, direction);
            for (size_t i = 0; direction == READ && i < rows; i++)
                memcpy(column + i * width, line + i * size, size);
        }
    }
    release(line);
}

static void move_bytes(const Encoded *encoded, const Stored *tensor, size_t row_bytes,
                       Window window, void *memory, Direction direction) {
    /* A single column of wide scales is its own transpose. */
    if ((encoded->scheme->swaps_back && tensor->dtype->bits == 8) ||
        (encoded->scheme->swaps_data && tensor == encoded->data))
        move_swapped(tensor, encoded->matrix_rows, row_bytes, window, memory, direction);
    else
        move_lines(tensor, window.rows.first * row_bytes + window.cols.first, row_bytes,
                   window.cols.count, window.rows.count, memory, direction);
}

static void move_lone_scale(const Encoded *encoded, Range rows, void *scale, Direction direction) {
    const size_t size = encoded->scales->dtype->bits / 8;
    const size_t period = scales_each_matrix(encoded) ? encoded->matrix_rows : SIZE_MAX;
    for (size_t i = rows.first / period; i <= (rows.first + rows.count - 1) / period; i++)
        move_lines(encoded->scales, i * size, size, size, 1, scale, direction);
}

void move_quantized(const Encoded *encoded, Window window, mxcvt_tensor *piece,
                    Direction direction) {
    const mxcvt_tensor *whole = &encoded->whole;
    const mxcvt_format *format = &whole->format;
    /* The sizes of the part above and to the left are the window's offsets. */
    const Window corner = {.rows.count = window.rows.first, .cols.count = window.cols.first};
    const mxcvt_tensor before = window_tensor(encoded, corner, NULL, NULL);
    move_bytes(encoded, encoded->data, whole->row_bytes,
               (Window){window.rows, {before.row_bytes, piece->row_bytes, 1}}, piece->data,
               direction);
    if (direction == READ && count_tensor_scales(encoded) > 1) {
        const float stored = stored_tensor_scale(encoded, window.rows.first);
        piece->tensor_scale = encoded->scheme->divisor ? 1 / stored : stored;
    }
    if (!encoded->scales)
        return;
    if (format->block_rows == MXCVT_WHOLE_AXIS) {
        move_lone_scale(encoded, window.rows, piece->scales, direction);
        return;
    }

    /* In the cuBLAS layout, a band of rows is one line of tiles. */
    const size_t band = format->scale_layout == MXCVT_SCALES_CUBLAS ? CUBLAS_TILE_ROWS : 1;
    const size_t unit = band * encoded->scales->dtype->bits / 8;
    const size_t col = format->block_cols == MXCVT_WHOLE_AXIS ? 0 : before.scale_cols;
    const Window lines = {{before.scale_rows / band, piece->scale_rows / band, 1},
                          {col * unit, piece->scale_cols * unit, 1}};
    move_bytes(encoded, encoded->scales, whole->scale_cols * unit, lines, piece->scales, direction);
}
