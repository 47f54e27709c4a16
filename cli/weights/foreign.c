#include "foreign.h"

#include "support/message.h"

/* Integers are signed bytes, or are packed into 32-bit words, low bits first and without a sign. */
static unsigned stored_bits(const Scheme *scheme, const Stored *tensor) {
    return equal(tensor->dtype->name, "I32") ? scheme->integer_bits
                                             : 8 * equal(tensor->dtype->name, "I8");
}

/* Rows of packed words hide the true length, so weight_shape has it. */
static bool read_shape(const Stored *tensor, Shape *shape) {
    if (!tensor || shape_elements(&tensor->shape) != 2 || tensor->dtype->bits < 32)
        return false;
    *shape = (Shape){.rank = 2};
    for (size_t i = 0; i < 2; i++)
        read_stored(tensor, &shape->dims[i], sizeof(uint32_t), i * tensor->size / 2);
    return true;
}

bool fit_integers(Encoded *encoded, Tensors tensors, const char *weight_name, Shape *shape) {
    const Scheme *scheme = encoded->scheme;
    const Stored *data = encoded->data, *scales = encoded->scales;
    if (!data || !scales || data->shape.rank != 2 || data->size == 0 || scheme->swaps_data ||
        !stored_bits(scheme, data) || !is_wide(scales->dtype->type))
        return false;
    *shape = data->shape;
    if (data->dtype->bits == 32 && !read_shape(find_named(tensors, weight_name, "_shape"), shape))
        return false;
    const size_t rows = shape->dims[0], cols = shape->dims[1],
                 down = divide_up(rows, scheme->tile_rows),
                 across = divide_up(cols, scheme->tile_cols);
    if (rows != data->shape.dims[0] ||
        divide_up(cols * stored_bits(scheme, data), data->dtype->bits) != data->shape.dims[1] ||
        shape_elements(&scales->shape) != down * across || shape_rows(&scales->shape) != down)
        return false;
    encoded->matrix_rows = rows;
    encoded->whole = (mxcvt_tensor){
        .format.block_rows = 1, .rows = rows, .cols = cols, .row_bytes = data->size / rows};
    /* Zero points are packed down the columns. */
    const Stored *zeros = encoded->zero_points = find_named(tensors, weight_name, "_zero_point");
    return zeros ? stored_bits(scheme, zeros) &&
                       shape_elements(&zeros->shape) ==
                           divide_up(down * stored_bits(scheme, zeros), zeros->dtype->bits) * across
                 : !scheme->has_zero_points;
}

static size_t integers_per_word(const Scheme *scheme, const Stored *tensor) {
    return tensor->dtype->bits < 32 ? 1 : scheme->integer_bits == 4 ? 8 : 4;
}

/* `count` integers from the start of `bytes`, as `tensor` stores them. */
static void unpack(float *values, const uint8_t *bytes, size_t count, const Scheme *scheme,
                   const Stored *tensor) {
    const bool is_packed = tensor->dtype->bits == 32;
    if (is_packed && scheme->integer_bits == 4) {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)((bytes[i / 2] >> i % 2 * 4 & 15) - 8);
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = (float)((bytes[i] ^ (is_packed ? 0 : 128)) - 128);
    }
}

static void read_integers(const Encoded *encoded, Window window, Buffers *buffers) {
    const Stored *data = encoded->data;
    const size_t each = integers_per_word(encoded->scheme, data),
                 words = divide_up(window.cols.count, each);
    move_plain(data, data->shape.dims[1],
               (Window){window.rows, {window.cols.first / each, words, 1}}, buffers->scales, READ);
    for (size_t row = 0; row < window.rows.count; row++)
        unpack((float *)buffers->data + row * window.cols.count,
               (uint8_t *)buffers->scales + row * words * data->dtype->bits / 8, window.cols.count,
               encoded->scheme, data);
}

/* Of the tiles, in rows; all zero if there are none. */
static float *read_zero_points(const Encoded *encoded, Window tiles, size_t across, void *buffer) {
    const Stored *tensor = encoded->zero_points;
    float *zeros = allocate(tiles.rows.count * tiles.cols.count * sizeof *zeros), word[8];
    for (size_t row = 0; tensor && row < tiles.rows.count; row++) {
        const size_t each = integers_per_word(encoded->scheme, tensor), at = tiles.rows.first + row;
        if (row == 0 || at % each == 0)
            move_plain(tensor, across, (Window){{at / each, 1, 1}, tiles.cols}, buffer, READ);
        for (size_t col = 0; col < tiles.cols.count; col++) {
            unpack(word, (uint8_t *)buffer + col * tensor->dtype->bits / 8, each, encoded->scheme,
                   tensor);
            zeros[row * tiles.cols.count + col] = word[at % each];
        }
    }
    return zeros;
}

static void apply_scales(const Encoded *encoded, Window window, Buffers *buffers) {
    const size_t wide = encoded->scheme->tile_cols, across = divide_up(encoded->whole.cols, wide),
                 top = tile_row_of(encoded, window.rows.first), left = window.cols.first / wide,
                 end = window.cols.first + window.cols.count;
    const Window tiles = {
        {top, tile_row_of(encoded, window.rows.first + window.rows.count - 1) - top + 1, 1},
        {left, divide_up(end, wide) - left, 1}};
    const mxcvt_type type = encoded->scales->dtype->type;
    const size_t count = tiles.rows.count * tiles.cols.count;
    float *zeros = read_zero_points(encoded, tiles, across, buffers->scales),
          *scales = allocate(count * sizeof *scales), *value = buffers->data;
    move_plain(encoded->scales, across, tiles, buffers->scales, READ);
    cast(scales, MXCVT_F32, buffers->scales, type ? type : MXCVT_E8M0, count);
    for (size_t row = window.rows.first; row < window.rows.first + window.rows.count; row++) {
        size_t tile = (tile_row_of(encoded, row) - top) * tiles.cols.count;
        for (size_t col = window.cols.first; col < end; tile++) {
            const float zero = zeros[tile], scale = scales[tile];
            for (const size_t edge = MIN(round_up(col + 1, wide), end); col < edge; col++, value++)
                *value = (*value - zero) * scale;
        }
    }
    release(zeros);
    release(scales);
}

void read_foreign(const Encoded *encoded, Window window, Buffers *buffers) {
    const Stored *data = encoded->data;
    if (encoded->scheme->integer_bits) {
        read_integers(encoded, window, buffers);
    } else {
        move_plain(data, encoded->whole.cols, window, buffers->scales, READ);
        cast(buffers->data, MXCVT_F32, buffers->scales, data->dtype->type,
             window.rows.count * window.cols.count);
    }
    apply_scales(encoded, window, buffers);
}
