#include "layout.h"

typedef enum Direction { STORE, LOAD, PREFETCH } Direction;

ALWAYS_INLINE void move(uint8_t *stored, uint8_t *codes, size_t size, Direction direction) {
    if (direction == PREFETCH)
        prefetch(stored, 0, size);
    else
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

/* GGUF stores a group's scales and then its codes. MXFP4's group is one block, and NVFP4's four. */
enum { MXFP4_GROUP_BYTES = 17, NVFP4_GROUP_BYTES = 36 };

ALWAYS_INLINE void move_gguf_scales(uint8_t *data, size_t first, size_t count, uint8_t *codes,
                                    size_t blocks, size_t bytes, Direction direction) {
    uint8_t *groups = data + first / blocks * bytes;
#pragma GCC unroll 8
    for (size_t i = 0; i < count / blocks; i++)
        move(groups + i * bytes, codes + i * blocks, blocks, direction);
}

/* Blocks that follow one another in the tensor's own numbering. */
typedef struct BlockRange {
    size_t first, count;
    size_t done; /* how many came before */
} BlockRange;

ALWAYS_INLINE BlockRange range_at(const Matrix *m, size_t first, size_t count, size_t done) {
    const size_t across = m->geometry.blocks_across, left = count - done;
    if (left == 0)
        return (BlockRange){0};
    return (BlockRange){stored_block(m, first + done),
                        m->geometry.scattered ? MIN(left, across - (first + done) % across) : left,
                        done};
}

#define FOR_EACH_RANGE(s, m, first, blocks)                                                        \
    for (BlockRange s = range_at(m, first, blocks, 0); (s).count > 0;                              \
         (s) = range_at(m, first, blocks, (s).done + (s).count))

ALWAYS_INLINE void move_range(const Matrix *m, size_t first, size_t count, uint8_t *codes,
                              Direction direction) {
    const mxcvt_format *format = &m->tensor->format;
    const size_t size = mxcvt_types[format->scale].bits / 8;
    if (format->scale_layout == MXCVT_SCALES_CUBLAS) {
        move_swizzled(m, first, count, codes, MXCVT_SCALES_CUBLAS, direction);
    } else if (format->scale_layout == MXCVT_SCALES_CDNA4) {
        move_swizzled(m, first, count, codes, MXCVT_SCALES_CDNA4, direction);
    } else if (format->packing == MXCVT_PACK_GGUF && has_tensor_scale(format)) {
        move_gguf_scales(m->tensor->data, first, count, codes, 4, NVFP4_GROUP_BYTES, direction);
    } else if (format->packing == MXCVT_PACK_GGUF) {
        move_gguf_scales(m->tensor->data, first, count, codes, 1, MXFP4_GROUP_BYTES, direction);
    } else {
        move((uint8_t *)m->tensor->scales + first * size, codes, count * size, direction);
    }
}

ALWAYS_INLINE void move_scales(const Matrix *m, size_t first, size_t count, uint8_t *codes,
                               Direction direction) {
    const size_t size = mxcvt_types[m->tensor->format.scale].bits / 8;
    FOR_EACH_RANGE (s, m, first, count)
        move_range(m, s.first, s.count, codes + s.done * size, direction);
}

static void zero_scales_from(const Matrix *m, size_t row, size_t col) {
    uint8_t *scales = mxcvt_row_scales(m, row);
    for (; col < m->geometry.scale_cols; col++)
        scales[col_offset(col, m->tensor->format.scale_layout)] = 0;
}

void mxcvt_zero_scale_padding(const Matrix *m) {
    const Geometry *g = &m->geometry;
    const size_t rows = m->tensor->rows;
    if (m->tensor->format.scale_layout == MXCVT_SCALES_ROW_MAJOR ||
        g->scales_size == rows * g->blocks_across)
        return;
    if (!m->rows.map.indices && m->rows.count == rows) {
        memset(m->tensor->scales, 0, g->scales_size);
        return;
    }
    bool has_last = false;
    for (size_t i = 0; i < m->rows.count; i++) {
        const size_t row = stored_row(m->rows.map, i);
        zero_scales_from(m, row, g->blocks_across);
        has_last |= row == rows - 1;
    }
    for (size_t row = rows; has_last && row < g->scale_rows; row++)
        zero_scales_from(m, row, 0);
}

void mxcvt_store_scales(const Matrix *matrix, size_t first, size_t count, const uint8_t *codes) {
    move_scales(matrix, first, count, (uint8_t *)codes, STORE);
}

void mxcvt_load_scales(const Matrix *matrix, size_t first, size_t count, uint8_t *codes) {
    const size_t size = mxcvt_types[matrix->tensor->format.scale].bits / 8;
    move_scales(matrix, first, count, codes, LOAD);
    /* As a scale of any type, these bytes are safe. */
    if (count % RUN_MULTIPLE != 0)
        memset(codes + count * size, 0x3f, (RUN_MULTIPLE - count % RUN_MULTIPLE) * size);
}

void mxcvt_prefetch_scales(const Matrix *m, size_t first, size_t count) {
    uint8_t unused[MAX_RUN_BLOCKS * sizeof(float)];
    move_scales(m, first, MIN(count, MAX_RUN_BLOCKS), unused, PREFETCH);
}

void mxcvt_scale_values(float *values, const Kernels *kernels, const uint8_t *codes, size_t count,
                        mxcvt_type type, float tensor_scale) {
    if (type == MXCVT_E8M0) {
        kernels->expand_e8m0(values, codes, count);
    } else if (type == MXCVT_F32) {
        memcpy(values, codes, count * sizeof *values);
    } else if (is_wide(type)) {
        static const Codec to_f32 = {.element = &mxcvt_types[MXCVT_F32]};
        kernels_for(kernels, type)
            ->cast[MXCVT_ROUND_NEAREST]((uint8_t *)values, codes, count, NULL, NULL, &to_f32);
    } else {
        static const Codec from_e4m3 = {&mxcvt_types[MXCVT_E4M3], 8, ONE_BLOCK, .scaled = true};
        const float factor[SLACK / 4] = {tensor_scale};
        kernels_for(kernels, MXCVT_F32)
            ->decode((uint8_t *)values, codes, count, factor, &from_e4m3);
    }
}

/* ---- Single blocks ---- */

uint8_t *mxcvt_row_scales(const Matrix *m, size_t row) {
    const mxcvt_tensor *tensor = m->tensor;
    const mxcvt_scale_layout layout = tensor->format.scale_layout;
    if (tensor->format.packing == MXCVT_PACK_GGUF)
        return (uint8_t *)tensor->data + row * tensor->row_bytes;
    return (uint8_t *)tensor->scales + (layout == MXCVT_SCALES_ROW_MAJOR
                                            ? row * tensor->scale_cols
                                            : row_offset(row, tensor->scale_cols, layout));
}

BlockPlace mxcvt_block_place(const Matrix *m, size_t block) {
    const mxcvt_format *format = &m->tensor->format;
    const Geometry *g = &m->geometry;
    if (format->packing == MXCVT_PACK_GGUF && has_tensor_scale(format)) {
        const size_t group = block / 4 * NVFP4_GROUP_BYTES;
        return (BlockPlace){group + 4 + block % 4 * 8, group + block % 4, 4};
    }
    if (format->packing == MXCVT_PACK_GGUF)
        return (BlockPlace){block * MXFP4_GROUP_BYTES + 1, block * MXFP4_GROUP_BYTES, 4};
    const bool is_swizzled = format->scale_layout != MXCVT_SCALES_ROW_MAJOR;
    return (BlockPlace){block * g->block_cols / 8 * g->stored_bits,
                        is_swizzled ? col_offset(block, format->scale_layout) : block,
                        g->stored_bits};
}

size_t mxcvt_first_bit(const Matrix *m, size_t col) {
    const mxcvt_packing packing = m->tensor->format.packing;
    const size_t half = m->geometry.block_cols / 2;
    if (packing == MXCVT_PACK_GGUF)
        return col % half * 8 + col / half * 4;
    return (col ^ (packing == MXCVT_PACK_HIGH_FIRST)) * m->geometry.stored_bits;
}

/* ---- GGUF's codes ----
 *
 * Byte j of a block holds element j low, and the one half a block later high. So 16 bytes hold one
 * block of MXFP4, or two of NVFP4. */

typedef uint64_t Halves __attribute__((vector_size(16)));

static const uint64_t LOW_NIBBLES = 0x0f0f0f0f0f0f0f0f;

/* Between the order of 32 elements and that of the low nibbles and then the high ones. */
ALWAYS_INLINE void reorder(Halves codes[2], bool nvfp4) {
    const Halves first = codes[0], second = codes[1];
    if (nvfp4) {
        codes[0] = (Halves){first[0], second[0]};
        codes[1] = (Halves){first[1], second[1]};
    }
}

ALWAYS_INLINE void move_32(uint8_t *stored, uint8_t *codes, bool nvfp4, Direction direction) {
    Halves packed, apart[2];
    if (direction == STORE) {
        memcpy(apart, codes, sizeof apart);
        reorder(apart, nvfp4);
        packed = apart[0] | apart[1] << 4;
        memcpy(stored, &packed, sizeof packed);
    } else {
        memcpy(&packed, stored, sizeof packed);
        apart[0] = packed & LOW_NIBBLES;
        apart[1] = packed >> 4 & LOW_NIBBLES;
        reorder(apart, nvfp4);
        memcpy(codes, apart, sizeof apart);
    }
}

ALWAYS_INLINE void move_groups(uint8_t *data, size_t first, size_t count, uint8_t *codes,
                               bool nvfp4, Direction direction) {
    const size_t blocks = nvfp4 ? 4 : 1, elements = nvfp4 ? 64 : 32;
    const size_t bytes = nvfp4 ? NVFP4_GROUP_BYTES : MXFP4_GROUP_BYTES;
    uint8_t *groups = data + first / blocks * bytes;
#pragma GCC unroll 4
    for (size_t i = 0; i < count / blocks; i++) {
        /* A kernel's own prefetches see only the buffer of codes. */
        if (nvfp4 || i % 2 == 0)
            prefetch(groups + i * bytes, 2 * (size_t)MAX_RUN / elements * bytes, 1);
        for (size_t j = 0; j < elements; j += 32)
            move_32(groups + i * bytes + blocks + j / 2, codes + i * elements + j, nvfp4,
                    direction);
    }
}

ALWAYS_INLINE void move_gguf(const Matrix *m, size_t first, size_t count, uint8_t *codes,
                             Direction direction) {
    FOR_EACH_RANGE (s, m, first, count) {
        uint8_t *own = codes + s.done * m->geometry.block_cols;
        if (has_tensor_scale(&m->tensor->format))
            move_groups(m->tensor->data, s.first, s.count, own, true, direction);
        else
            move_groups(m->tensor->data, s.first, s.count, own, false, direction);
    }
}

void mxcvt_store_gguf(const Matrix *matrix, size_t first, size_t count, const uint8_t *codes) {
    move_gguf(matrix, first, count, (uint8_t *)codes, STORE);
}

void mxcvt_load_gguf(const Matrix *matrix, size_t first, size_t count, uint8_t *codes) {
    move_gguf(matrix, first, count, codes, LOAD);
}
