#include "layout.h"

typedef enum Direction { STORE, LOAD } Direction;

ALWAYS_INLINE void move(uint8_t *stored, uint8_t *codes, size_t size, Direction direction) {
    memcpy(direction == STORE ? stored : codes, direction == STORE ? codes : stored, size);
}

/* In both GPU layouts, a scale's offset is its row's part plus its column's. */
ALWAYS_INLINE size_t row_offset(size_t r, size_t scale_cols, mxcvt_scale_layout layout) {
    if (layout == MXCVT_SCALES_CUBLAS)
        return r / 128 * 128 * scale_cols + r % 32 * 16 + r % 128 / 32 * 4;
    return r / 32 * 32 * scale_cols + r % 16 * 4 + r % 32 / 16;
}

ALWAYS_INLINE size_t col_offset(size_t c, mxcvt_scale_layout layout) {
    if (layout == MXCVT_SCALES_CUBLAS)
        return c / 4 * 512 + c % 4;
    return c / 8 * 256 + c % 4 * 64 + c % 8 / 4 * 2;
}

ALWAYS_INLINE void move_swizzled(const Matrix *m, size_t first, size_t count, uint8_t *codes,
                                 mxcvt_scale_layout layout, Direction direction) {
    const size_t across = m->geometry.blocks_across;
    const size_t adjacent = layout == MXCVT_SCALES_CUBLAS ? 4 : 1;
    for (size_t r = first / across, c = first % across; count > 0; r++, c = 0) {
        uint8_t *row = (uint8_t *)m->tensor->scales + row_offset(r, m->geometry.scale_cols, layout);
        const size_t end = MIN(across, c + count);
        count -= end - c;
        while (c < end) {
            uint8_t *at = row + col_offset(c, layout);
            const bool whole_group = c % 8 == 0 && end - c >= 8;
            if (whole_group) {
#pragma GCC unroll 8
                for (size_t j = 0; j < 8; j += adjacent)
                    move(at + col_offset(j, layout), codes + j, adjacent, direction);
            } else {
                move(at, codes, 1, direction);
            }
            c += whole_group ? 8 : 1;
            codes += whole_group ? 8 : 1;
        }
    }
}

static uint8_t *gguf_block(const Matrix *m, size_t index) {
    return (uint8_t *)m->tensor->data + index * GGUF_BLOCK_BYTES;
}

ALWAYS_INLINE void move_scales(const Matrix *m, size_t first, size_t count, uint8_t *codes,
                               Direction direction) {
    const mxcvt_format *format = &m->tensor->format;
    const size_t size = mxcvt_types[format->scale].bits / 8;
    if (format->scale_layout == MXCVT_SCALES_CUBLAS) {
        move_swizzled(m, first, count, codes, MXCVT_SCALES_CUBLAS, direction);
    } else if (format->scale_layout == MXCVT_SCALES_CDNA4) {
        move_swizzled(m, first, count, codes, MXCVT_SCALES_CDNA4, direction);
    } else if (format->packing == MXCVT_PACK_GGUF) {
        uint8_t *blocks = gguf_block(m, first);
#pragma GCC unroll 8
        for (size_t i = 0; i < count; i++)
            move(blocks + i * GGUF_BLOCK_BYTES, codes + i, 1, direction);
    } else {
        move((uint8_t *)m->tensor->scales + first * size, codes, count * size, direction);
    }
}

void mxcvt_store_scales(const Matrix *matrix, size_t first, size_t count, const uint8_t *codes) {
    move_scales(matrix, first, count, (uint8_t *)codes, STORE);
}

void mxcvt_load_scales(const Matrix *matrix, size_t first, size_t count, uint8_t *codes) {
    const size_t size = mxcvt_types[matrix->tensor->format.scale].bits / 8;
    move_scales(matrix, first, count, codes, LOAD);
    /* Any modest scale will do. */
    if (count % RUN_STEP != 0)
        memset(codes + count * size, 0x3f, (RUN_STEP - count % RUN_STEP) * size);
}

void mxcvt_scale_values(float *values, const Kernels *kernels, const uint8_t *codes, size_t count,
                        mxcvt_type type, float tensor_scale) {
    if (type == MXCVT_E8M0) {
        kernels->expand_e8m0(values, codes, count);
    } else if (is_wide(type)) {
        static const Codec to_f32 = {.element = &mxcvt_types[MXCVT_F32]};
        kernels_for(kernels, type)
            ->cast[MXCVT_ROUND_NEAREST]((uint8_t *)values, codes, count, NULL, &to_f32);
    } else {
        static const Codec from_e4m3 = {&mxcvt_types[MXCVT_E4M3], 8, ONE_BLOCK, .scaled = true};
        const float factor[SLACK / 4] = {tensor_scale};
        kernels_for(kernels, MXCVT_F32)
            ->decode((uint8_t *)values, codes, count, factor, &from_e4m3);
    }
}

/* Byte j of a block holds element j low and element j + 16 high. */
typedef uint8_t HalfBlock __attribute__((vector_size(GGUF_BLOCK / 2)));

/* A kernel's own prefetches see only the buffer of codes. */
enum { GGUF_AHEAD = 2 * MAX_RUN / GGUF_BLOCK * GGUF_BLOCK_BYTES };

void mxcvt_store_gguf(const Matrix *matrix, size_t first, size_t count, const uint8_t *codes) {
    uint8_t *blocks = gguf_block(matrix, first);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        HalfBlock halves[2];
        if (i % 2 == 0)
            prefetch(blocks + i * GGUF_BLOCK_BYTES, GGUF_AHEAD, 1);
        memcpy(halves, codes + i * GGUF_BLOCK, GGUF_BLOCK);
        const HalfBlock packed = halves[0] | halves[1] << 4;
        memcpy(blocks + i * GGUF_BLOCK_BYTES + 1, &packed, sizeof packed);
    }
}

void mxcvt_load_gguf(const Matrix *matrix, size_t first, size_t count, uint8_t *codes) {
    const uint8_t *blocks = gguf_block(matrix, first);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        HalfBlock packed;
        if (i % 2 == 0)
            prefetch(blocks + i * GGUF_BLOCK_BYTES, GGUF_AHEAD, 1);
        memcpy(&packed, blocks + i * GGUF_BLOCK_BYTES + 1, sizeof packed);
        const HalfBlock halves[2] = {packed & 15, packed >> 4};
        memcpy(codes + i * GGUF_BLOCK, halves, GGUF_BLOCK);
    }
}
