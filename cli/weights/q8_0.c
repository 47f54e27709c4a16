#include "q8_0.h"

#include <math.h>

#include "support/message.h"

enum { BLOCK = 32, LARGEST = 127 };

typedef struct Block {
    uint16_t scale;
    int8_t codes[BLOCK];
} Block;

static size_t count_blocks(Window window) { return window.rows.count * window.cols.count / BLOCK; }

static void move_blocks(const Stored *data, Window window, Block *blocks, Direction direction) {
    /* A vector is walked as one column, but its blocks lie along it, as in one row. */
    if (data->shape.rank == 1)
        window = (Window){window.cols, window.rows};
    move_plain(data, data->shape.dims[data->shape.rank - 1] / BLOCK,
               (Window){window.rows, {window.cols.first / BLOCK, window.cols.count / BLOCK, 1}},
               blocks, direction);
}

void read_q8_0(const Stored *data, Window window, Buffers *buffers) {
    const size_t count = count_blocks(window);
    Block *blocks = buffers->scales;
    uint16_t *halves = allocate(count * sizeof *halves);
    float *scales = allocate(count * sizeof *scales), *values = buffers->data;
    move_blocks(data, window, blocks, READ);
    for (size_t i = 0; i < count; i++)
        halves[i] = blocks[i].scale;
    cast(scales, MXCVT_F32, halves, MXCVT_F16, count);
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < BLOCK; k++)
            values[i * BLOCK + k] = scales[i] * (float)blocks[i].codes[k];
    }
    release(halves);
    release(scales);
}

/* Magnitudes are in the order of their bits, and compilers vectorise a maximum of integers. */
static float largest_magnitude(const float *values) {
    int32_t bits[BLOCK], largest = 0;
    memcpy(bits, values, sizeof bits);
    for (size_t k = 0; k < BLOCK; k++)
        largest = MAX(largest, bits[k] & INT32_MAX);
    float amax;
    memcpy(&amax, &largest, sizeof amax);
    return amax;
}

/* Returns the scale, which the codes are made with before it is rounded to f16. */
static float encode_block(int8_t *restrict codes, const float *restrict values) {
    const float scale = largest_magnitude(values) / LARGEST,
                factor = isfinite(1 / scale) ? 1 / scale : 0;
    for (size_t k = 0; k < BLOCK; k++) {
        /* This is roundf(), which is a call on most CPUs: add just under a half, and truncate. */
        const float scaled = values[k] * factor;
        codes[k] = (int8_t)(scaled + copysignf(0x1.fffffep-2F, scaled));
    }
    return scale;
}

void write_q8_0(const Stored *data, Window window, Buffers *buffers) {
    const size_t count = count_blocks(window);
    Block *blocks = buffers->data;
    float *scales = buffers->scales;
    uint16_t *halves = buffers->tile;
    for (size_t i = 0; i < count; i++)
        scales[i] = encode_block(blocks[i].codes, (const float *)buffers->values + i * BLOCK);
    cast(halves, MXCVT_F16, scales, MXCVT_F32, count);
    for (size_t i = 0; i < count; i++)
        blocks[i].scale = halves[i];
    move_blocks(data, window, blocks, WRITE);
}
