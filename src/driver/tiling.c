#include "tiling.h"

enum {
    TILE_BYTES =
        2 * MAX_RUN, /* of wide data: this tile and the next fit in the first-level cache */
    SHORT_ROW = 256, /* below this, a kernel call for each row would cost more than staging */
    BLOCK_SIZED_ROW = 128,
    BYTE_ALIGNED = 8, /* so many codes fill whole bytes */
};

_Static_assert((int)MAX_BLOCK_SIDE <= MAX_STAGED, "a staged row is padded to whole blocks");
_Static_assert(TILE_BYTES / sizeof(double) <= MAX_STAGED, "every span of f64 is staged");

static unsigned log2_up(size_t n) { return 64 - (unsigned)__builtin_clzll(n - 1); }

/* Spares small calls a slow division. */
static size_t count_pieces(size_t length, size_t piece) {
    return length <= piece ? length > 0 : divide_up(length, piece);
}

static unsigned choose_block_shift(const Geometry *g, size_t cols) {
    if (g->block_rows > 1 && g->blocks_across == 1)
        return ONE_BLOCK;
    if (g->block_cols != MXCVT_WHOLE_AXIS)
        return (unsigned)__builtin_ctz(g->block_cols);
    /* A short row with a scale of its own is just a block. */
    return cols <= BLOCK_SIZED_ROW ? log2_up(MAX(cols, BYTE_ALIGNED)) : ONE_BLOCK;
}

void mxcvt_plan_tiles(Tiling *t, const Geometry *g, size_t rows, size_t cols, size_t stride,
                      mxcvt_type type, bool small_spans) {
    const bool shared = is_one_block(g), tall = !shared && g->block_rows > 1;
    t->block_shift = choose_block_shift(g, cols);
    t->block_rows = shared ? 0 : g->block_rows;
    t->blocks_across = shared ? 0 : g->blocks_across;
    t->contiguous = !g->scattered && stride == cols && cols % 8 * g->stored_bits % 8 == 0;
    t->parts = 1;
    /* Short rows with a scale each need no staging if they divide into equal powers of two. */
    if (g->block_rows == 1 && g->block_cols == MXCVT_WHOLE_AXIS && t->contiguous && cols > 0 &&
        cols < SHORT_ROW && cols % BYTE_ALIGNED == 0 && type != MXCVT_F64) {
        t->block_shift = (unsigned)__builtin_ctzll(cols);
        t->parts = cols >> t->block_shift;
    }

    const bool one_across = t->block_shift == ONE_BLOCK;
    const size_t block = one_across ? 1 : (size_t)1 << t->block_shift;
    const bool rows_join = shared || (!tall && !one_across && (cols & (block - 1)) == 0);
    t->rows = rows;
    t->cols = cols;
    if (t->contiguous && rows_join) {
        t->rows = 1;
        t->cols = rows * cols;
    }

    const size_t tile_elements = TILE_BYTES / source_bytes(type);
    t->grain = MAX(block, RUN_MULTIPLE);
    t->max_span = small_spans ? MAX_STAGED : tile_elements;
    t->tile_cols = shared ? tile_elements
                   : one_across
                       ? cols
                       : MIN(tile_elements, block == 1 && !small_spans ? MAX_COLUMN_BLOCKS
                                                                       : MAX_RUN_BLOCKS * block);

    if (t->parts > 1)
        t->tile_cols -= t->tile_cols % (cols * (RUN_MULTIPLE / BYTE_ALIGNED));

    /* Stacked rows must share one scale, or have theirs in the order that they are stacked. */
    const bool can_stack = one_across ? shared || tall : !tall && !has_column_blocks(t);
    const bool stacked = can_stack && t->rows > 1 && cols > 0 && cols < SHORT_ROW;
    t->pitch = stacked ? round_up(cols, MAX(block, BYTE_ALIGNED)) : 0;
    t->stack = stacked ? MAX_STAGED / t->pitch : 1;
    t->tile_rows = tall ? g->block_rows : t->stack;
    t->tiles = count_pieces(t->rows, t->tile_rows) * count_pieces(t->cols, t->tile_cols);
}

void mxcvt_widen_tiles(Tiling *t, size_t cols) {
    t->tile_cols = cols;
    t->tiles = count_pieces(t->rows, t->tile_rows) * count_pieces(t->cols, t->tile_cols);
}

Tile mxcvt_find_tile(const Tiling *t, size_t index) {
    Tile tile = {0};
    if (index > 0) {
        const size_t across = divide_up(t->cols, t->tile_cols);
        tile.row = index / across * t->tile_rows;
        tile.col = index % across * t->tile_cols;
    }
    size_tile(t, &tile);
    return tile;
}

void mxcvt_merge_parts(const Tiling *t, const Tile *tile, uint32_t *maxima) {
    for (size_t block = 0; block < tile->blocks; block++) {
        uint32_t maximum = 0;
        for (size_t part = 0; part < t->parts; part++)
            maximum = MAX(maximum, maxima[block * t->parts + part]);
        maxima[block] = maximum;
    }
}

void mxcvt_spread_to_parts(const Tiling *t, const Tile *tile, float *factors) {
    for (size_t i = tile->blocks * t->parts; i < padded_blocks(t, tile); i++)
        factors[i] = 1;
    for (size_t block = tile->blocks; block-- > 0;) {
        const float factor = factors[block];
        for (size_t part = 0; part < t->parts; part++)
            factors[block * t->parts + part] = factor;
    }
}

ALWAYS_INLINE uint8_t *row_to_stage(const Plane *plane, const Span *span, size_t row,
                                    size_t bytes) {
    uint8_t *address = span_address(plane, &(Span){.row = span->row + row, .col = span->col});
    /* A kernel's own prefetches see only the staging buffer. */
    if (span->rows > 1 && !plane->map.indices)
        prefetch(address, 2 * span->rows * plane->row_bytes, bytes);
    return address;
}

void mxcvt_stage_in(uint8_t *buffer, const Plane *plane, const Span *span) {
    const size_t bits = plane->narrow ? 32 : plane->bits;
    const size_t bytes = packed_size(span->cols, plane->bits), pitch = span->pitch / 8 * bits;
    if (span->count > span->rows * span->cols)
        memset(buffer, 0, span->count / 8 * bits);
    for (size_t row = 0; row < span->rows; row++) {
        const uint8_t *src = row_to_stage(plane, span, row, bytes);
        if (plane->narrow)
            plane->narrow(buffer + row * pitch, src, span->cols);
        else
            memcpy(buffer + row * pitch, src, bytes);
    }
}

void mxcvt_stage_out(const uint8_t *buffer, const Plane *plane, const Span *span) {
    const size_t bytes = packed_size(span->cols, plane->bits),
                 pitch = span->pitch / 8 * plane->bits;
    for (size_t row = 0; row < span->rows; row++)
        memcpy(row_to_stage(plane, span, row, bytes), buffer + row * pitch, bytes);
}
