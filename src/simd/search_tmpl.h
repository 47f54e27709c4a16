/* The search for FP4 scales. Blocks are transposed to one in each lane, so that an error is summed
 * in the scalar path's order and no candidate needs a horizontal step. */
#ifndef MXCVT_SIMD_SEARCH_TMPL_H
#define MXCVT_SIMD_SEARCH_TMPL_H

#include "scales_tmpl.h"

#define MAX_COLUMNS MAX(LANES16, 16)

/* Transposes `width` vectors that hold, in order, `width` elements from each of LANES32 blocks.
 * Each pass rotates the bits of an element's index by one. */
ALWAYS_INLINE void transpose(u32v *columns, size_t width) {
    UNROLL
    for (unsigned left = (unsigned)__builtin_ctzll(width); left > 0; left--) {
        u32v rows[MAX_COLUMNS];
        memcpy(rows, columns, width * sizeof *rows);
        UNROLL
        for (size_t j = 0; j < width / 2; j++) {
            const Pair dealt = deal_lanes((Pair){rows[2 * j], rows[2 * j + 1]}, left);
            columns[j] = dealt.first;
            columns[j + width / 2] = dealt.second;
        }
    }
}

/* LANES32 blocks, of which the first `count` elements exist. */
typedef struct Blocks {
    const uint8_t *src;
    size_t count, size;
} Blocks;

/* Sets columns[j] to the magnitude of element start + j in each block. */
ALWAYS_INLINE void load_transposed(u32v *columns, Blocks blocks, size_t start, size_t width,
                                   mxcvt_type wide) {
    UNROLL
    for (size_t j = 0; j < width; j += 2) {
        const size_t i = j * LANES32 / width * blocks.size + j * LANES32 % width + start;
        const Pair x = i < blocks.count ? load_wide(blocks.src, i, wide) : (Pair){{0}, {0}};
        columns[j] = x.first & F32_MAGNITUDE;
        columns[j + 1] = x.second & F32_MAGNITUDE;
    }
    transpose(columns, width);
}

/* Loads as many columns as it can at once, and returns their number. */
ALWAYS_INLINE size_t load_columns(u32v *columns, Blocks blocks, size_t start, mxcvt_type wide) {
    if (blocks.size >= MAX_COLUMNS)
        load_transposed(columns, blocks, start, MAX_COLUMNS, wide);
    else if (blocks.size == 16)
        load_transposed(columns, blocks, start, 16, wide);
    else
        load_transposed(columns, blocks, start, 8, wide);
    return MIN(blocks.size, MAX_COLUMNS);
}

/* The magnitudes that a narrow type has. */
typedef struct Grid {
    u32v largest, smallest_normal;
    unsigned dropped_bits;
} Grid;

typedef struct Nearest {
    f32v value;
    u32v code;
} Nearest;

/* The rounder's last bit is worth one step of the grid, so adding it rounds, and counts steps. */
ALWAYS_INLINE Nearest nearest(f32v magnitude, Grid grid) {
    const u32v clamped = min32((u32v)magnitude, grid.largest),
               binade = max32(clamped & F32_INF, grid.smallest_normal);
    const f32v rounder = (f32v)(binade + (grid.dropped_bits << 23)), sum = (f32v)clamped + rounder;
    return (Nearest){sum - rounder, (u32v)sum - (u32v)rounder +
                                        ((binade - grid.smallest_normal) >> grid.dropped_bits)};
}

ALWAYS_INLINE f32v add_squared_errors(f32v sum, const u32v *columns, size_t width, u32v factor) {
    const Grid e2m1 = {splat32(bits_of(6)), splat32(F32_ONE), 22};
    for (size_t j = 0; j < width; j++) {
        const f32v scaled = (f32v)multiply(columns[j], factor),
                   error = scaled - nearest(scaled, e2m1).value;
        sum += error * error;
    }
    return sum;
}

ALWAYS_INLINE u32v blend(i32v mask, u32v then, u32v otherwise) {
    return ((u32v)mask & then) | (~(u32v)mask & otherwise);
}

/* A NaN factor gives NaN errors, which never compare as less: such a block keeps its scale. */
ALWAYS_INLINE void search_e8m0(u32v *code, u32v *factor, Blocks blocks, mxcvt_type wide) {
    const u32v trial = multiply(*factor, splat32(bits_of(0.5F)));
    u32v columns[MAX_COLUMNS];
    f32v error = {0}, trial_error = {0};
    for (size_t start = 0, width; start < blocks.size; start += width) {
        width = load_columns(columns, blocks, start, wide);
        error = add_squared_errors(error, columns, width, *factor);
        trial_error = add_squared_errors(trial_error, columns, width, trial);
    }
    const i32v better = trial_error * 4 < error * SEARCH_MARGIN;
    *code = blend(better, *code + 1, *code);
    *factor = blend(better, trial, *factor);
}

/* 120 is f32's bias less E4M3's. */
ALWAYS_INLINE f32v normal_e4m3_values(u32v codes) { return (f32v)((codes << 20) + (120 << 23)); }

ALWAYS_INLINE void search_e4m3(u32v *code, u32v *factor, Blocks blocks, const ScaleRule *rule,
                               mxcvt_type wide) {
    u32v columns[16];
    load_transposed(columns, blocks, 0, 16, wide);
    const u32v start = *code;
    f32v scale = normal_e4m3_values(start);
    f32v least =
        add_squared_errors((f32v){0}, columns, 16, *factor) * (scale * scale) * SEARCH_MARGIN;
    if (rule->subnormal) /* no error is less than zero */
        least = (f32v)(((u32v)((i32v)start < SEARCH_SUBNORMAL_UNDER)) & (u32v)least);

    const int first = rule->subnormal ? 1 : -SEARCH_E4M3_BELOW,
              last = rule->subnormal ? E4M3_MIN_NORMAL_CODE - 1 : SEARCH_E4M3_ABOVE;
    for (int step = first; step <= last; step++) {
        if (step == 0)
            continue;
        u32v candidate = min32(max32(start + (uint32_t)step, splat32(E4M3_MIN_NORMAL_CODE)),
                               splat32(rule->scale->max_code));
        scale = normal_e4m3_values(candidate);
        if (rule->subnormal) {
            candidate = splat32((uint32_t)step);
            scale = (f32v)splat32(bits_of((float)step * 0x1p-9F));
        }
        const u32v trial = reciprocal(1 / rule->tensor_scale, (u32v)scale);
        const f32v error = add_squared_errors((f32v){0}, columns, 16, trial) * (scale * scale);
        const i32v better = error < least;
        least = (f32v)blend(better, (u32v)error, (u32v)least);
        *code = blend(better, candidate, *code);
        *factor = blend(better, trial, *factor);
    }
}

ALWAYS_INLINE void search(uint8_t *scales, float *factors, const uint8_t *src, size_t count,
                          unsigned block_shift, const ScaleRule *rule, mxcvt_type wide) {
    const size_t block = (size_t)1 << block_shift;
    for (size_t b = 0; b * block < count; b += LANES32) {
        const Blocks blocks = {src + b * block * wide_size(wide), count - b * block, block};
        u32v code = load_scale_bytes(scales + b), factor = load(factors + b);
        if (rule->scale == &mxcvt_types[MXCVT_E8M0])
            search_e8m0(&code, &factor, blocks, wide);
        else
            search_e4m3(&code, &factor, blocks, rule, wide);
        store_scale_codes(scales + b, code, 1);
        store(factors + b, factor);
    }
}

#endif
