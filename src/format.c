/* Which types and formats exist, and the sizes of a matrix in each. */
#include "check.h"

#define ALL MXCVT_WHOLE_AXIS

static const struct {
    const char *name;
    mxcvt_type element, scale;
    uint32_t block_rows, block_cols;
} named[] = {
    {"mxfp8", MXCVT_E4M3, MXCVT_E8M0, 1, 32},       {"mxfp8_e5m2", MXCVT_E5M2, MXCVT_E8M0, 1, 32},
    {"mxfp6", MXCVT_E2M3, MXCVT_E8M0, 1, 32},       {"mxfp6_e3m2", MXCVT_E3M2, MXCVT_E8M0, 1, 32},
    {"mxfp4", MXCVT_E2M1, MXCVT_E8M0, 1, 32},       {"mxint8", MXCVT_INT8, MXCVT_E8M0, 1, 32},
    {"nvfp4", MXCVT_E2M1, MXCVT_E4M3, 1, 16},       {"fp8_tensor", MXCVT_E4M3, MXCVT_F32, ALL, ALL},
    {"fp8_channel", MXCVT_E4M3, MXCVT_F32, 1, ALL}, {"fp8_block", MXCVT_E4M3, MXCVT_F32, 128, 128},
};

/* What each layout pads the grid of scales to. */
static const struct {
    size_t rows, cols;
} scale_tiles[] = {
    [MXCVT_SCALES_ROW_MAJOR] = {1, 1},
    [MXCVT_SCALES_CUBLAS] = {128, 4},
    [MXCVT_SCALES_CDNA4] = {32, 8},
};

const char *mxcvt_type_name(mxcvt_type type) {
    return (unsigned)type < TYPE_COUNT ? mxcvt_types[type].name : NULL;
}

const char *mxcvt_format_name(size_t index) {
    return index < COUNT_OF(named) ? named[index].name : NULL;
}

mxcvt_status mxcvt_format_from_name(mxcvt_format *format, const char *name) {
    if (!format || !name)
        return MXCVT_ERROR_NULL_POINTER;
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (strcmp(name, named[i].name) == 0) {
            *format = (mxcvt_format){.element = named[i].element,
                                     .scale = named[i].scale,
                                     .block_rows = named[i].block_rows,
                                     .block_cols = named[i].block_cols};
            return MXCVT_OK;
        }
    }
    return MXCVT_ERROR_FORMAT_NAME;
}

static mxcvt_status check_types(mxcvt_type element, mxcvt_type scale) {
    if (!(scale == MXCVT_NONE ? is_float_element(element) : is_element(element)))
        return MXCVT_ERROR_ELEMENT_TYPE;
    const bool suits = scale == MXCVT_NONE || scale == MXCVT_E8M0 ||
                       (scale == MXCVT_E4M3 && element == MXCVT_E2M1) ||
                       (is_wide(scale) && is_fp8(element));
    return suits ? MXCVT_OK : MXCVT_ERROR_SCALE_TYPE;
}

/* What the tiling and the kernels can take as a side of a block. */
static bool is_side(uint32_t n) {
    return n == 1 || (n >= MIN_BLOCK_SIDE && n <= MAX_BLOCK_SIDE && (n & (n - 1)) == 0);
}

static bool block_suits(mxcvt_type scale, uint32_t rows, uint32_t cols) {
    if (scale == MXCVT_NONE) /* the block must be left at its default */
        return rows == 1 && cols == 32;
    if (scale == MXCVT_E4M3)
        return (rows == 1 || rows == 16) && cols == 16;
    if (cols == ALL)
        return is_wide(scale) && (rows == 1 || rows == ALL);
    return is_side(rows) && is_side(cols) && (rows == 1 || cols == 1 || rows == cols);
}

static bool packing_suits(const mxcvt_format *format, const Geometry *g, size_t cols) {
    switch (format->packing) {
    case MXCVT_PACK_LOW_FIRST:
    case MXCVT_PACK_BYTES: return true;
    case MXCVT_PACK_HIGH_FIRST: return format->element == MXCVT_E2M1;
    case MXCVT_PACK_GGUF:
        return format->element == MXCVT_E2M1 && g->block_rows == 1 &&
               (has_tensor_scale(format)
                    ? cols % 64 == 0
                    : format->scale == MXCVT_E8M0 && g->block_cols == 32 && cols % 32 == 0);
    default: return false;
    }
}

static bool layout_suits(const mxcvt_format *format, const Geometry *g) {
    return format->scale_layout == MXCVT_SCALES_ROW_MAJOR ||
           ((unsigned)format->scale_layout < COUNT_OF(scale_tiles) &&
            mxcvt_types[format->scale].bits == 8 && has_row_blocks(g) &&
            format->packing != MXCVT_PACK_GGUF);
}

static size_t count_blocks(size_t length, uint32_t block) {
    return block == ALL ? 1 : round_up(length, block) >> __builtin_ctz(block);
}

static bool product_fits(size_t *product, size_t a, size_t b) {
    return !__builtin_mul_overflow(a, b, product) && *product <= PTRDIFF_MAX;
}

static mxcvt_status find_sizes(Geometry *g, const mxcvt_format *format, size_t rows, size_t cols) {
    size_t elements;
    if (rows > PTRDIFF_MAX || cols > PTRDIFF_MAX || !product_fits(&elements, rows, cols))
        return MXCVT_ERROR_TOO_LARGE;

    const bool gguf = format->packing == MXCVT_PACK_GGUF;
    const bool separate_scales = format->scale != MXCVT_NONE && !gguf;
    g->scattered = false;
    g->blocks_down = count_blocks(rows, g->block_rows);
    g->blocks_across = count_blocks(cols, g->block_cols);
    /* GGUF's blocks are assembled from one code in each byte. */
    g->stored_bits =
        format->packing == MXCVT_PACK_BYTES || gguf ? 8 : mxcvt_types[format->element].bits;
    g->row_bytes = gguf ? g->blocks_across + cols / 2 : packed_size(cols, g->stored_bits);
    g->data_size = rows * g->row_bytes;
    g->scale_rows =
        separate_scales ? round_up(g->blocks_down, scale_tiles[format->scale_layout].rows) : 0;
    g->scale_cols =
        separate_scales ? round_up(g->blocks_across, scale_tiles[format->scale_layout].cols) : 0;
    const size_t scale_row_bytes = g->scale_cols * (mxcvt_types[format->scale].bits / 8);
    return product_fits(&g->scales_size, g->scale_rows, scale_row_bytes) ? MXCVT_OK
                                                                         : MXCVT_ERROR_TOO_LARGE;
}

static mxcvt_format with_default_block(const mxcvt_format *format) {
    mxcvt_format filled = *format;
    filled.block_rows = format->block_rows ? format->block_rows : 1;
    filled.block_cols = format->block_cols ? format->block_cols : 32;
    return filled;
}

mxcvt_status mxcvt_find_geometry(Geometry *geometry, const mxcvt_format *format, size_t rows,
                                 size_t cols) {
    if (!is_zero(format->reserved, sizeof format->reserved))
        return MXCVT_ERROR_RESERVED;
    geometry->block_rows = with_default_block(format).block_rows;
    geometry->block_cols = with_default_block(format).block_cols;
    TRY(check_types(format->element, format->scale));
    if (!block_suits(format->scale, geometry->block_rows, geometry->block_cols))
        return MXCVT_ERROR_BLOCK_SHAPE;
    if (!packing_suits(format, geometry, cols))
        return MXCVT_ERROR_PACKING;
    if (!layout_suits(format, geometry))
        return MXCVT_ERROR_SCALE_LAYOUT;
    if (format->scale == MXCVT_NONE)
        geometry->block_rows = geometry->block_cols = ALL;
    return find_sizes(geometry, format, rows, cols);
}

mxcvt_status mxcvt_tensor_init(mxcvt_tensor *tensor, const mxcvt_format *format, size_t rows,
                               size_t cols) {
    if (!tensor || !format)
        return MXCVT_ERROR_NULL_POINTER;
    Geometry g;
    TRY(mxcvt_find_geometry(&g, format, rows, cols));
    *tensor = (mxcvt_tensor){
        .format = with_default_block(format),
        .rows = rows,
        .cols = cols,
        .data_size = g.data_size,
        .scales_size = g.scales_size,
        .row_bytes = g.row_bytes,
        .scale_rows = g.scale_rows,
        .scale_cols = g.scale_cols,
        .tensor_scale = 1,
    };
    return MXCVT_OK;
}
