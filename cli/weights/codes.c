#include "codes.h"

#include <math.h>

#include "support/message.h"

/* Rows that follow one another in a stored matrix. */
typedef struct Run {
    const Encoded *encoded;
    size_t first, rows; /* none if the view has no such rows */
} Run;

static Run run_at(const Weight *weight, size_t row) {
    const size_t ways = weight->interleaved ? 2 : 1, period = weight->period;
    Run run = {.encoded = weight->encoded};
    if (weight->view == AS_STORED)
        run = (Run){weight->encoded, row, period ? period - row % period : weight->rows - row};
    else if (weight->view == SLICE)
        run = run_at(weight->base, weight->start + row * ways);
    else if (weight->view == STACK)
        run = run_at(weight->parts[row / period * ways + row % ways], row % period / ways);
    run.rows = MIN(run.rows, weight->interleaved ? 1 : weight->rows - row);
    return run;
}

float tensor_scale_at(const Weight *weight, size_t row, bool as_divisor) {
    const Run run = run_at(weight, row);
    const float stored = stored_tensor_scale(run.encoded, run.first);
    return run.encoded->scheme->divisor == as_divisor ? stored : 1 / stored;
}

/* ---- Shifting nvfp4's block scales ---- */

enum { CODES = 256, SCAN_BYTES = 1 << 14, MAX_SHIFT = 17 /* which spans all of E4M3 */ };

typedef struct ScaleTable {
    float values[CODES];
    uint8_t shifted[CODES];
    bool is_exact[CODES];
} ScaleTable;

/* For each E4M3 code, the code of its product with the factor. */
static ScaleTable scale_table(float factor) {
    ScaleTable table;
    float products[CODES], rounded[CODES];
    for (size_t code = 0; code < CODES; code++)
        table.shifted[code] = (uint8_t)code;
    cast(table.values, MXCVT_F32, table.shifted, MXCVT_E4M3, CODES);
    for (size_t code = 0; code < CODES; code++)
        products[code] = table.values[code] * factor;
    cast(table.shifted, MXCVT_E4M3, products, MXCVT_F32, CODES);
    cast(rounded, MXCVT_F32, table.shifted, MXCVT_E4M3, CODES);
    for (size_t code = 0; code < CODES; code++)
        table.is_exact[code] = rounded[code] == products[code];
    return table;
}

/* Marks the codes that the run's block scales have; where those are not in rows, all of its
 * tensor's. */
static void find_scale_codes(Run run, bool *is_used) {
    const Encoded *encoded = run.encoded;
    const bool in_rows = !encoded->whole.format.scale_layout && !encoded->scheme->swaps_back;
    const uint64_t pitch = encoded->whole.scale_cols,
                   end = in_rows ? (run.first + run.rows) * pitch : encoded->scales->size;
    uint8_t codes[SCAN_BYTES];
    for (uint64_t at = in_rows ? run.first * pitch : 0; at < end; at += SCAN_BYTES) {
        const size_t count = (size_t)MIN(end - at, SCAN_BYTES);
        read_stored(encoded->scales, codes, count, at);
        for (size_t i = 0; i < count; i++)
            is_used[codes[i]] = true;
    }
}

/* Whether the run's block scales can take the place of its tensor scale. */
static bool absorbs(Run run, float tensor_scale) {
    if (!run.encoded->scales || frexpf(tensor_scale, &(int){0}) != 0.5F)
        return false;
    const ScaleTable table = scale_table(tensor_scale);
    bool is_used[CODES] = {0}, is_exact = true;
    find_scale_codes(run, is_used);
    for (size_t code = 0; code < CODES; code++)
        is_exact &= !is_used[code] || table.is_exact[code];
    return is_exact;
}

Shifts normalizing_shifts(const Weight *weight) {
    const float least_normal = 0x1p-6F, largest = 448;
    bool is_used[CODES] = {0};
    for (size_t row = 0; row < weight->rows; row += run_at(weight, row).rows)
        find_scale_codes(run_at(weight, row), is_used);
    const ScaleTable table = scale_table(1);
    Shifts shifts = {0, MAX_SHIFT};
    for (size_t code = 0; code < CODES; code++) {
        const float scale = is_used[code] ? fabsf(table.values[code]) : 0;
        while (scale > 0 && ldexpf(scale, shifts.least) < least_normal)
            shifts.least++;
        while (ldexpf(scale, shifts.most) > largest)
            shifts.most--;
    }
    return shifts;
}

static void shift_scales(mxcvt_tensor *plain, float factor) {
    const ScaleTable table = scale_table(factor);
    uint8_t *codes = plain->scales;
    for (size_t i = 0; i < plain->scales_size; i++)
        codes[i] = table.shifted[codes[i]];
}

/* ---- Moving ---- */

/* FP8's scales may change their type, since f32 holds them all. */
static bool has_codes_of(const Encoded *encoded, const Scheme *scheme, const mxcvt_format *format) {
    const mxcvt_format *was = &encoded->whole.format;
    return same_format(encoded->scheme, scheme) && was->element == format->element &&
           was->block_rows == format->block_rows && was->block_cols == format->block_cols;
}

Reason repacking_obstacle(const Weight *weight, const Scheme *scheme) {
    weight = as_stored_in(scheme, weight);
    const mxcvt_format format = scheme_format(scheme);
    const bool is_lone = format.block_rows == MXCVT_WHOLE_AXIS;
    const bool has_one = scheme->tensor_scale && scheme->data_shape != AS_GGUF;
    for (size_t row = 0; row < weight->rows;) {
        const Run run = run_at(weight, row);
        if (run.rows == 0)
            return OTHER_AXIS;
        if (!has_codes_of(run.encoded, scheme, &format) ||
            row_grain(run.encoded) != row_grain(weight->encoded))
            return OTHER_BLOCKS;
        if (!is_lone && (row % format.block_rows || run.first % format.block_rows))
            return CUT_TILES;
        const float scale = tensor_scale_at(weight, row, false);
        if (!scheme->tensor_scale && scale != 1 && !absorbs(run, scale))
            return NO_TENSOR_SCALE;
        if (scheme->tensor_scale && !isfinite(tensor_scale_at(weight, row, scheme->divisor)))
            return INFINITE_TENSOR_SCALE;
        if (row > 0 && (is_lone || (has_one && scale != tensor_scale_at(weight, 0, false))))
            return SEVERAL_TENSOR_SCALES;
        row += run.rows;
    }
    return NO_REASON;
}

mxcvt_tensor in_plain_order(const mxcvt_tensor *tensor, void *data, void *scales) {
    mxcvt_format format = tensor->format;
    format.packing = MXCVT_PACK_LOW_FIRST;
    format.scale_layout = MXCVT_SCALES_ROW_MAJOR;
    mxcvt_tensor plain;
    check(mxcvt_tensor_init(&plain, &format, tensor->rows, tensor->cols), "a window");
    plain.data = data;
    plain.scales = scales;
    return plain;
}

static char *scale_row(const mxcvt_tensor *tensor, size_t row) {
    return (char *)tensor->scales +
           row / tensor->format.block_rows * (tensor->scales_size / tensor->scale_rows);
}

static void copy_rows(mxcvt_tensor *to, size_t to_row, const mxcvt_tensor *from, size_t from_row,
                      size_t rows) {
    for (size_t i = 0; i < rows; i++)
        memcpy((char *)to->data + (to_row + i) * to->row_bytes,
               (char *)from->data + (from_row + i) * from->row_bytes,
               MIN(to->row_bytes, from->row_bytes));
    const size_t cols = MIN(to->scale_cols, from->scale_cols);
    for (size_t i = 0; i < rows; i += to->format.block_rows) {
        char *out = scale_row(to, to_row + i);
        const char *in = scale_row(from, from_row + i);
        if (to->format.scale == from->format.scale)
            memcpy(out, in, cols * dtype_of(to->format.scale)->bits / 8);
        else
            cast(out, to->format.scale, in, from->format.scale, cols);
    }
}

/* Sized for a source that is read in whole tiles, and with more padding than the output has. */
Grid moving_grid(const Weight *weight, const Encoded *out) {
    const size_t grain = MAX(row_grain(out), row_grain(weight->encoded));
    Grid grid = weight_grid(weight, round_up(out->whole.rows, grain),
                            round_up(out->whole.cols, COL_GRAIN), grain);
    grid.rows = out->whole.rows;
    grid.cols = out->whole.cols;
    return grid;
}

void read_codes(const Weight *weight, Window window, float tensor_scale, mxcvt_tensor *plain_codes,
                Buffers *buffers) {
    memset(plain_codes->data, 0, plain_codes->data_size);
    memset(plain_codes->scales, 0, plain_codes->scales_size);
    /* Rows of padding go along, where both have them. */
    const size_t padding =
        weight->view == AS_STORED ? weight->encoded->whole.rows - weight->rows : 0;
    const size_t end = MIN(window.rows.first + window.rows.count, weight->rows + padding);
    for (size_t row = window.rows.first, rows; row < end; row += rows) {
        const Run run = run_at(weight, row);
        const mxcvt_tensor *whole = &run.encoded->whole;
        rows = MIN(run.rows + padding, end - row);
        const Window stored = {
            widened((Range){run.first, rows, 1}, row_grain(run.encoded), whole->rows),
            widened(window.cols, COL_GRAIN, whole->cols)};
        mxcvt_tensor piece = window_tensor(run.encoded, stored, buffers->data, buffers->scales);
        move_quantized(run.encoded, stored, &piece, READ);
        /* Widened at both ends, a window is at most three pieces of bytes. */
        mxcvt_tensor plain =
            in_plain_order(&piece, buffers->tile, (char *)buffers->tile + 3 * (size_t)MAX_PIECE);
        check(mxcvt_repack(&plain, &piece, NULL), weight->name);
        const float factor =
            tensor_scale ? tensor_scale_at(weight, MIN(row, weight->rows - 1), false) / tensor_scale
                         : 1;
        if (factor != 1)
            shift_scales(&plain, factor);
        copy_rows(plain_codes, row - window.rows.first, &plain, run.first - stored.rows.first,
                  rows);
    }
}
