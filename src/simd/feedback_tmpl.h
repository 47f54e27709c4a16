/* Calibrated rounding of one block in each row of a band. With a row in each lane, every sum has
 * the order of scalar/feedback.c. */
#ifndef MXCVT_SIMD_FEEDBACK_TMPL_H
#define MXCVT_SIMD_FEEDBACK_TMPL_H

#include "search_tmpl.h"

#define BAND_VECTORS (BAND_ROWS / LANES32)
#define FOR_EACH_VECTOR(v)                                                                         \
    UNROLL                                                                                         \
    for (size_t v = 0; v < BAND_VECTORS; v++)

enum { LOADED_WORDS = 8, LOADED_BYTES = 4 * LOADED_WORDS };

ALWAYS_INLINE f32v get(const void *row, size_t v) {
    return (f32v)load((const float *)row + v * LANES32);
}
ALWAYS_INLINE void put(void *row, size_t v, f32v x) { store((float *)row + v * LANES32, (u32v)x); }

/* From each of LANES32 rows, one after another. */
ALWAYS_INLINE void load_row_starts(u32v *words, const uint8_t *src, size_t row_bytes) {
    UNROLL
    for (size_t i = 0; i < LOADED_WORDS; i++) {
        const size_t row = i * VECTOR_BYTES / LOADED_BYTES;
        words[i] = load_32s(src + row * row_bytes + i * VECTOR_BYTES % LOADED_BYTES, row_bytes);
    }
}

/* Words are transposed as they are, so 16-bit elements move two at a time. */
ALWAYS_INLINE void load_band(Band *band, const uint8_t *src, size_t row_bytes, const uint8_t *turns,
                             size_t block, mxcvt_type wide) {
    const size_t in_word = 4 / wide_size(wide);
    for (size_t v = 0; v < BAND_VECTORS; v++) {
        for (size_t j = 0; j < block; j += LOADED_WORDS * in_word) {
            u32v words[LOADED_WORDS];
            load_row_starts(words, src + v * LANES32 * row_bytes + j * wide_size(wide), row_bytes);
            transpose(words, LOADED_WORDS);
            UNROLL
            for (size_t i = 0; i < LOADED_WORDS; i++) {
                if (wide == MXCVT_F32) {
                    put(band->values[turns[j + i]], v, (f32v)words[i]);
                } else {
                    const Pair two = load_deinterleaved((const uint8_t *)&words[i], 0, wide);
                    put(band->values[turns[j + 2 * i]], v, (f32v)two.first);
                    put(band->values[turns[j + 2 * i + 1]], v, (f32v)two.second);
                }
            }
        }
    }
}

/* out[i] = start[i] + the sum of matrix[i][k] * in[k], in tiles that stay in registers. */
static void add_product(BandRow *out, BandRow *start, const float *matrix, BandRow *in, size_t rows,
                        size_t depth) {
    for (size_t i = 0; i < rows; i += RANK_MULTIPLE) {
        for (size_t v = 0; v < BAND_VECTORS; v += 2) {
            f32v sums[RANK_MULTIPLE][2];
            UNROLL
            for (size_t t = 0; t < 2 * (size_t)RANK_MULTIPLE; t++)
                sums[t / 2][t % 2] = get(start[i + t / 2], v + t % 2);
            _Pragma("GCC unroll 4") for (size_t k = 0; k < depth; k++) {
                UNROLL
                for (size_t t = 0; t < 2 * (size_t)RANK_MULTIPLE; t++)
                    sums[t / 2][t % 2] += matrix[(i + t / 2) * depth + k] * get(in[k], v + t % 2);
            }
            UNROLL
            for (size_t t = 0; t < 2 * (size_t)RANK_MULTIPLE; t++)
                put(out[i + t / 2], v + t % 2, sums[t / 2][t % 2]);
        }
    }
}

ALWAYS_INLINE Grid grid_of(const TypeInfo *type) {
    return (Grid){splat32(bits_of(type->max)), splat32(min_normal_bits(type)),
                  23 - type->mantissa_bits};
}

/* ---- Scales ---- */

typedef struct Scale {
    u32v code;
    f32v value, inverse;
    f32v size; /* in proportion to the value, and safe to square */
} Scale;

ALWAYS_INLINE u32v central_code(u32v maximum, const Feedback *f) {
    if (f->e8m0)
        return ((maximum + f->carry) >> 23) - (uint32_t)max_exponent(f->element);
    return nearest((f32v)maximum / f->element->max / f->tensor_scale,
                   grid_of(&mxcvt_types[MXCVT_E4M3]))
        .code;
}

ALWAYS_INLINE u32v usable_code(u32v code, const Feedback *f) {
    return min32(max32(code, splat32((uint32_t)f->least_code)), splat32((uint32_t)f->most_code));
}

ALWAYS_INLINE Scale scale_of(u32v code, u32v central, const Feedback *f) {
    Scale scale = {code, (f32v)(code << 23), .size = (f32v)((code - central + 127) << 23)};
    if (!f->e8m0) {
        const f32v normal = normal_e4m3_values(code);
        scale.size = (f32v)min32((u32v)normal, (u32v)(normal + normal - 0x1p-6F));
        scale.value = (f32v)min32((u32v)(scale.size * f->tensor_scale), splat32(F32_MAX));
    }
    scale.inverse = (f32v)min32((u32v)(1 / scale.value), splat32(F32_MAX));
    return scale;
}

static Scale choose_scale(BandRow *targets, size_t v, const float *weights, const Feedback *f) {
    const Grid grid = grid_of(f->element);
    u32v maximum = {0};
    for (size_t j = 0; j < f->block; j++)
        maximum = max32(maximum, (u32v)get(targets[j], v) & F32_MAGNITUDE);
    const u32v central = usable_code(central_code(maximum, f), f);

    u32v best = central;
    f32v least = (f32v)splat32(F32_INF);
    for (int step = f->first_step; step <= f->last_step; step += CANDIDATES_AT_ONCE) {
        Scale scales[CANDIDATES_AT_ONCE];
        f32v sums[CANDIDATES_AT_ONCE] = {{0}};
        UNROLL
        for (int t = 0; t < CANDIDATES_AT_ONCE; t++)
            scales[t] = scale_of(usable_code(central + (uint32_t)(step + t), f), central, f);
        for (size_t j = 0; j < f->block; j++) {
            const f32v magnitude = (f32v)((u32v)get(targets[j], v) & F32_MAGNITUDE);
            UNROLL
            for (int t = 0; t < CANDIDATES_AT_ONCE; t++) {
                const f32v scaled = magnitude * scales[t].inverse,
                           error = scaled - nearest(scaled, grid).value;
                sums[t] += error * error * weights[j];
            }
        }
        UNROLL
        for (int t = 0; t < CANDIDATES_AT_ONCE; t++) {
            const f32v cost = sums[t] * (scales[t].size * scales[t].size);
            best = blend(cost < least, scales[t].code, best);
            least = (f32v)min32((u32v)cost, (u32v)least);
        }
    }
    return scale_of(best, central, f);
}

/* ---- Elements ---- */

ALWAYS_INLINE void add_code(Band *band, size_t v, u32v code, unsigned first_bit, unsigned bits) {
    uint32_t(*words)[BAND_ROWS] = band->words + first_bit / 32;
    put(words[0], v, (f32v)((u32v)get(words[0], v) | code << first_bit % 32));
    if (first_bit % 32 + bits > 32)
        put(words[1], v, (f32v)((u32v)get(words[1], v) | code >> (32 - first_bit % 32)));
}

/* Each column waits for the one before, so the band's vectors advance side by side. It leaves
 * errors in place of the values, and misses in place of the targets. */
static void round_columns(Band *band, const Scale *scales, const BlockModel *model,
                          const Feedback *f) {
    const Grid grid = grid_of(f->element);
    const unsigned bits = f->element->bits;
    const size_t block = f->block, coupled = f->rank > 0 ? block : 0;
    memset(band->words, 0, sizeof band->words);
    for (size_t j = 0; j < block; j++) {
        const unsigned first_bit = f->first_bits[model->columns[j]];
        f32v aims[BAND_VECTORS];
        FOR_EACH_VECTOR(v)
        aims[v] = get(band->targets[j], v);
        for (size_t i = 0; i < MIN(j, coupled); i++) {
            FOR_EACH_VECTOR(v)
            aims[v] += model->couplings[j * block + i] * get(band->targets[i], v);
        }
        FOR_EACH_VECTOR(v) {
            const u32v sign = (u32v)aims[v] & F32_SIGN;
            const Nearest q = nearest((f32v)((u32v)aims[v] ^ sign) * scales[v].inverse, grid);
            const f32v rounded = (f32v)((u32v)(q.value * scales[v].value) | sign);
            put(band->targets[j], v, get(band->targets[j], v) - rounded);
            put(band->values[j], v, get(band->values[j], v) - rounded);
            add_code(band, v, q.code | sign >> (32 - bits), first_bit, bits);
        }
    }
}

static inline void round_with_feedback(Band *band, const uint8_t *src, size_t row_bytes,
                                       const BlockModel *model, const Feedback *f) {
    if (f->wide == MXCVT_F32)
        load_band(band, src, row_bytes, model->turns, f->block, MXCVT_F32);
    else if (f->wide == MXCVT_F16)
        load_band(band, src, row_bytes, model->turns, f->block, MXCVT_F16);
    else
        load_band(band, src, row_bytes, model->turns, f->block, MXCVT_BF16);
    add_product(band->targets, band->values, model->gains, band->drift, f->block, f->rank);

    Scale scales[BAND_VECTORS];
    for (size_t v = 0; v < BAND_VECTORS; v++) {
        scales[v] = choose_scale(band->targets, v, model->weights, f);
        put(band->scales, v, (f32v)scales[v].code);
    }
    round_columns(band, scales, model, f);
    add_product(band->drift, band->drift, model->factors, band->values, f->rank, f->block);
}

#endif
