#include "weight.h"

#include "foreign.h"
#include "q8_0.h"
#include "support/message.h"

enum {
    CACHED_PIECE = 1 << 17, /* elements that stay in the second-level cache from read to write */
    SCATTER_BLOCK = 32,
};

Weight *stored_weight(const char *name, const Dtype *dtype, Shape shape, const Encoded *encoded) {
    return NEW(Weight, name, module_of(name), dtype, shape, shape_rows(&shape), shape_cols(&shape),
               .encoded = encoded);
}

Weight *view_of(const Weight *base, View view, const char *name, Shape shape) {
    Weight *weight = stored_weight(name, base->dtype, shape, base->encoded);
    weight->view = view;
    weight->base = base;
    return weight;
}

const Weight *transposed(const Weight *base) {
    if (base->view == TRANSPOSED)
        return base->base;
    Weight *weight = view_of(base, TRANSPOSED, base->name, swapped_shape(base->shape));
    weight->period = base->cols;
    return weight;
}

Grid weight_grid(const Weight *weight, size_t rows, size_t cols, size_t other_grain) {
    /* A view's band of rows may be a band of columns in the file, which must not be too narrow. */
    const size_t wanted = weight->view == AS_STORED ? CACHED_PIECE : MAX_PIECE;
    /* Matching the source's grain only saves work, so it is no reason to cut rows. */
    const size_t grain = row_grain(weight->encoded);
    return make_grid(rows, cols, cols <= MAX_PIECE / grain ? MAX(grain, other_grain) : other_grain,
                     wanted);
}

/* ---- What is stored ---- */

static size_t size_of(mxcvt_type type) { return type == MXCVT_F32 ? 4 : 2; }

static Strided moved(Strided to, size_t rows, size_t cols) {
    to.values = (char *)to.values + (rows * to.row_step + cols * to.col_step) * size_of(to.type);
    return to;
}

static void read_tile(const Weight *weight, Window tile, void *values, mxcvt_type type,
                      Buffers *buffers) {
    const Encoded *encoded = weight->encoded;
    const mxcvt_options options = {.overflow = is_coded(weight) ? MXCVT_OVERFLOW_SATURATE
                                                                : MXCVT_OVERFLOW_DEFAULT};
    const mxcvt_type stored = encoded->data->dtype->type;
    const size_t count = tile.rows.count * tile.cols.count;
    if (has_odd_tiles(encoded) || is_q8_0(weight->dtype)) {
        if (encoded->scheme)
            read_foreign(encoded, tile, buffers);
        else
            read_q8_0(encoded->data, tile, buffers);
        check(mxcvt_convert(values, type, buffers->data, MXCVT_F32, count, &options), weight->name);
    } else if (encoded->scheme) {
        mxcvt_tensor piece = window_tensor(encoded, tile, buffers->data, buffers->scales);
        move_quantized(encoded, tile, &piece, READ);
        check(mxcvt_dequantize(values, type, &piece, &options), weight->name);
    } else if (stored == type) {
        move_plain(encoded->data, weight->cols, tile, values, READ);
    } else {
        move_plain(encoded->data, weight->cols, tile, buffers->data, READ);
        check(mxcvt_convert(values, type, buffers->data, stored, count, &options), weight->name);
    }
}

/* In bands of columns, so that a transposition stays in the cache. */
static inline void scatter(Strided to, Strided from, size_t rows, size_t cols, size_t size) {
    const bool runs = to.col_step == 1 && from.col_step == 1;
    const size_t band = runs ? cols : SCATTER_BLOCK;
    for (size_t first = 0; first < cols; first += band) {
        for (size_t row = 0; row < rows; row++) {
            char *out = moved(to, row, first).values;
            const char *in = moved(from, row, first).values;
            if (runs)
                memcpy(out, in, cols * size);
            for (size_t i = 0; !runs && i < MIN(band, cols - first); i++)
                memcpy(out + i * to.col_step * size, in + i * from.col_step * size, size);
        }
    }
}

/* How many of a range's members come before `position`. */
static size_t members_before(Range range, size_t position) {
    return position <= range.first
               ? 0
               : MIN(divide_up(position - range.first, range.step), range.count);
}

static void copy_overlap(Window window, Strided to, Window tile, void *tile_values) {
    const size_t row = members_before(window.rows, tile.rows.first),
                 col = members_before(window.cols, tile.cols.first);
    const size_t rows = members_before(window.rows, tile.rows.first + tile.rows.count) - row;
    const size_t cols = members_before(window.cols, tile.cols.first + tile.cols.count) - col;
    if (rows == 0 || cols == 0)
        return;
    Strided from = moved(dense(tile_values, to.type, tile),
                         window.rows.first + row * window.rows.step - tile.rows.first,
                         window.cols.first + col * window.cols.step - tile.cols.first);
    from.row_step *= window.rows.step;
    from.col_step *= window.cols.step;
    if (to.type == MXCVT_F32)
        scatter(moved(to, row, col), from, rows, cols, 4);
    else
        scatter(moved(to, row, col), from, rows, cols, 2);
}

static void read_as_stored(const Weight *weight, Window window, Strided to, Buffers *buffers) {
    const Encoded *encoded = weight->encoded;
    const size_t grain = row_grain(encoded);
    /* A quantized matrix may be stored with padding. */
    const bool plain = !encoded->scheme;
    const Window stored = {widened(window.rows, grain, plain ? weight->rows : encoded->whole.rows),
                           widened(window.cols, is_coded(weight) ? COL_GRAIN : 1,
                                   plain ? weight->cols : encoded->whole.cols)};
    if (stored.rows.count == window.rows.count && stored.cols.count == window.cols.count &&
        to.row_step == window.cols.count && to.col_step == 1) {
        read_tile(weight, stored, to.values, to.type, buffers);
        return;
    }

    const Grid grid = make_grid(stored.rows.count, stored.cols.count, grain, CACHED_PIECE);
    for (size_t i = 0; i < grid.pieces; i++) {
        Window tile = grid_piece(&grid, i);
        tile.rows.first += stored.rows.first;
        tile.cols.first += stored.cols.first;
        read_tile(weight, tile, buffers->tile, to.type, buffers);
        copy_overlap(window, to, tile, buffers->tile);
    }
}

/* ---- Views ---- */

/* A window on rows that lie in one matrix. */
static void read_transposed(const Weight *weight, Window window, Strided to, Buffers *buffers) {
    Window swapped = {window.cols, window.rows};
    swapped.rows.first += window.rows.first / weight->period * weight->cols;
    swapped.cols.first %= weight->period;
    read_window(weight->base, swapped, (Strided){to.values, to.type, to.col_step, to.row_step},
                buffers);
}

/* A window on consecutive rows that lie in one part, or in one interleaved pair. */
static void read_stacked(const Weight *weight, Window window, Strided to, Buffers *buffers) {
    const size_t ways = weight->interleaved ? 2 : 1;
    for (size_t i = 0; i < MIN(ways, window.rows.count); i++) {
        const size_t row = window.rows.first + i;
        const Range rows = {row % weight->period / ways, divide_up(window.rows.count - i, ways), 1};
        Strided part = moved(to, i, 0);
        part.row_step *= ways;
        read_window(weight->parts[row / weight->period * ways + row % ways],
                    (Window){rows, window.cols}, part, buffers);
    }
}

void read_window(const Weight *weight, Window window, Strided to, Buffers *buffers) {
    if (weight->view == AS_STORED && weight->period == 0) {
        read_as_stored(weight, window, to, buffers);
    } else if (weight->view == SLICE) {
        const size_t step = weight->interleaved ? 2 : 1;
        window.rows = (Range){weight->start + window.rows.first * step, window.rows.count,
                              window.rows.step * step};
        read_window(weight->base, window, to, buffers);
    } else {
        for (size_t done = 0; done < window.rows.count;) {
            const size_t first = window.rows.first + done * window.rows.step;
            const size_t end = members_before(window.rows, round_up(first + 1, weight->period));
            const Window band = {{first, end - done, window.rows.step}, window.cols};
            (weight->view == STACK ? read_stacked
             : weight->view == TRANSPOSED
                 ? read_transposed
                 : read_as_stored)(weight, band, moved(to, done, 0), buffers);
            done = end;
        }
    }
}
