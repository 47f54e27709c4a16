/* The oracle's blocks, scales and layouts. */
#include <float.h>
#include <math.h>

#include "oracle.h"

typedef struct Block {
    const mxcvt_tensor *tensor;
    const void *wide_data;
    mxcvt_type wide;
    size_t stride;
    size_t r, c;                     /* in the grid of blocks */
    size_t top, bottom, left, right; /* in elements */
} Block;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static size_t blocks_along(size_t length, uint32_t block) {
    return block == MXCVT_WHOLE_AXIS ? 1 : (length + block - 1) / block;
}

static size_t block_count(const mxcvt_tensor *t) {
    return blocks_along(t->rows, t->format.block_rows) *
           blocks_along(t->cols, t->format.block_cols);
}

static Block nth_block(Block b, size_t index) {
    const mxcvt_tensor *t = b.tensor;
    b.r = index / blocks_along(t->cols, t->format.block_cols);
    b.c = index % blocks_along(t->cols, t->format.block_cols);
    b.top = b.r * t->format.block_rows;
    b.left = b.c * t->format.block_cols;
    b.bottom = smaller(b.top + t->format.block_rows, t->rows);
    b.right = smaller(b.left + t->format.block_cols, t->cols);
    return b;
}

static uint8_t *scale_address(const Block *b) {
    const mxcvt_tensor *t = b->tensor;
    const size_t r = b->r, c = b->c, across = blocks_along(t->cols, t->format.block_cols);
    uint8_t *scales = t->scales;
    if (t->format.packing == MXCVT_PACK_GGUF && t->format.scale == MXCVT_E4M3)
        return (uint8_t *)t->data + 36 * ((r * across + c) / 4) + c % 4;
    if (t->format.packing == MXCVT_PACK_GGUF)
        return (uint8_t *)t->data + 17 * (r * across + c);
    if (t->format.scale_layout == MXCVT_SCALES_CUBLAS)
        return scales + 512 * (r / 128 * ((across + 3) / 4) + c / 4) + 16 * (r % 32) +
               4 * (r % 128 / 32) + c % 4;
    if (t->format.scale_layout == MXCVT_SCALES_CDNA4)
        return scales + 256 * ((across + 7) / 8) * (r / 32) + 256 * (c / 8) + 64 * (c % 4) +
               4 * (r % 16) + 2 * (c % 8 / 4) + r % 32 / 16;
    return scales + (r * across + c) * oracle_bits(t->format.scale) / 8;
}

static double stored_scale(const Block *b) {
    const mxcvt_type type = b->tensor->format.scale;
    return type == MXCVT_NONE
               ? 1
               : oracle_value(type, get_code(scale_address(b), 0, oracle_bits(type)));
}

typedef struct Slot {
    uint8_t *row;
    size_t index;
    unsigned bits;
} Slot;

static Slot element_slot(const mxcvt_tensor *t, size_t r, size_t c) {
    const unsigned bits =
        t->format.packing == MXCVT_PACK_BYTES ? 8 : oracle_bits(t->format.element);
    if (t->format.packing == MXCVT_PACK_GGUF && t->format.scale == MXCVT_E4M3)
        return (Slot){(uint8_t *)t->data + 36 * ((r * t->cols + c) / 64) + 4 + c % 64 / 16 * 8,
                      c % 8 * 2 + c % 16 / 8, 4};
    if (t->format.packing == MXCVT_PACK_GGUF)
        return (Slot){(uint8_t *)t->data + 17 * ((r * t->cols + c) / 32) + 1,
                      c % 16 * 2 + c % 32 / 16, 4};
    const bool swapped = t->format.packing == MXCVT_PACK_HIGH_FIRST;
    return (Slot){(uint8_t *)t->data + r * ((t->cols * bits + 7) / 8), swapped ? c ^ 1 : c, bits};
}

static double wide_at(const Block *b, size_t r, size_t c) {
    const double value = oracle_entry(b->wide_data, r * b->stride + c, b->wide);
    return b->wide == MXCVT_F64 ? oracle_odd(value) : value;
}

/* NaN if there is a NaN or an Inf. */
static double block_amax(const Block *b) {
    double amax = 0;
    for (size_t r = b->top; r < b->bottom; r++) {
        for (size_t c = b->left; c < b->right; c++) {
            if (!isfinite(wide_at(b, r, c)))
                return NAN;
            amax = fmax(amax, fabs(wide_at(b, r, c)));
        }
    }
    return amax;
}

static uint32_t e8m0_scale(double amax, mxcvt_type element, mxcvt_scale_rule rule) {
    if (amax == 0)
        return 0;
    const int e = ilogb(amax), emax = ilogb(oracle_max(element));
    const double f = ldexp(amax, -e);
    const double top_step =
        oracle_max(element) - oracle_value(element, oracle_nearest(element, INFINITY) - 1);
    const bool raised = (rule == MXCVT_SCALE_CEIL && f > 1) ||
                        (rule == MXCVT_SCALE_RCEIL && f > ldexp(oracle_max(element), -emax)) ||
                        (rule == MXCVT_SCALE_EVEN && f >= 2 - ldexp(top_step, -emax) / 2);
    return (uint32_t)fmin(fmax(e - emax + 127 + raised, 0), 254);
}

static uint32_t default_scale(const Block *b, double amax, mxcvt_scale_rule rule) {
    const mxcvt_format *f = &b->tensor->format;
    if (isnan(amax) || isnan(b->tensor->tensor_scale))
        return f->scale == MXCVT_E8M0 ? 255 : oracle_nearest(f->scale, NAN);
    if (f->scale == MXCVT_E8M0)
        return e8m0_scale(amax, f->element, rule);
    const float ideal = (float)amax / (float)oracle_max(f->element);
    if (f->scale == MXCVT_E4M3)
        return oracle_nearest(MXCVT_E4M3, fmaxf(ideal / b->tensor->tensor_scale, 0x1p-6F));
    return oracle_nearest(f->scale, fmaxf(ideal, f->scale == MXCVT_F16 ? 0x1p-14F : FLT_MIN));
}

/* What is rounded to give an element. */
static double scaled(const mxcvt_tensor *t, double x, double scale) {
    if (isnan(scale))
        return 0;
    if (!isfinite(x) || t->format.scale == MXCVT_E8M0 || t->format.scale == MXCVT_NONE)
        return copysign(x / scale, x);
    const float result = t->format.scale == MXCVT_E4M3
                             ? (float)x * fminf(1 / t->tensor_scale / (float)scale, FLT_MAX)
                             : (float)x / (float)scale;
    return copysign(fminf(fabsf(result), FLT_MAX), x);
}

static float search_error(const Block *b, uint32_t code, uint32_t default_code) {
    const mxcvt_type type = b->tensor->format.scale;
    const double scale = oracle_value(type, code);
    float sum = 0;
    for (size_t c = b->left; c < b->right; c++) {
        const float y = (float)scaled(b->tensor, wide_at(b, b->top, c), scale);
        const float error = y - (float)oracle_value(MXCVT_E2M1, oracle_nearest(MXCVT_E2M1, y));
        sum += error * error;
    }
    const double unit = type == MXCVT_E8M0 ? scale / oracle_value(type, default_code) : scale;
    return sum * (float)(unit * unit);
}

static uint32_t best_of(const Block *b, uint32_t start, uint32_t first, uint32_t last) {
    uint32_t best = start;
    float least = search_error(b, start, start) * (1 - 0x1p-16F);
    for (uint32_t code = first; code <= last; code++) {
        if (search_error(b, code, start) < least) {
            least = search_error(b, code, start);
            best = code;
        }
    }
    return best;
}

static bool searches(mxcvt_scale_rule rule) {
    return rule == MXCVT_SCALE_SEARCH || rule == MXCVT_SCALE_SEARCH_SUBNORMAL;
}

static uint32_t searched_scale(const Block *b, uint32_t start, mxcvt_scale_rule rule) {
    if (b->tensor->format.scale != MXCVT_E4M3)
        return best_of(b, start, start, start + 1);
    const uint32_t best =
        best_of(b, start, start < 0x0a ? 0x08 : start - 2, (uint32_t)smaller(start + 6, 0x7e));
    return rule == MXCVT_SCALE_SEARCH_SUBNORMAL && best < 0x10 ? best_of(b, best, 1, 7) : best;
}

static float tensor_scale(const Block *whole, const mxcvt_options *options) {
    if (whole->tensor->format.scale != MXCVT_E4M3)
        return 1;
    if (options->tensor_scale != 0)
        return options->tensor_scale;
    if (options->scale_rule == MXCVT_SCALE_GIVEN)
        return whole->tensor->tensor_scale;
    const float amax = options->amax != 0 ? options->amax : (float)block_amax(whole);
    const float top = searches(options->scale_rule) ? 1536 : 2688;
    return isnan(amax) ? NAN : fmaxf(amax / top, 0x1p-120F);
}

static void choose_scale(const Block *b, const mxcvt_options *options) {
    const mxcvt_format *f = &b->tensor->format;
    const bool amax_given = f->block_rows == MXCVT_WHOLE_AXIS && options->amax != 0;
    uint32_t code =
        default_scale(b, amax_given ? options->amax : block_amax(b), options->scale_rule);
    if (searches(options->scale_rule) && !isnan(oracle_value(f->scale, code)))
        code = searched_scale(b, code, options->scale_rule);
    put_code(scale_address(b), 0, oracle_bits(f->scale), code);
}

static Block whole_matrix(const mxcvt_tensor *t, const void *wide_data, mxcvt_type wide,
                          const mxcvt_options *options) {
    const size_t stride = options->row_stride ? options->row_stride : t->cols;
    return (Block){t, wide_data, wide, stride, .bottom = t->rows, .right = t->cols};
}

void oracle_quantize(mxcvt_tensor *dst, const void *src, mxcvt_type wide,
                     const mxcvt_options *options) {
    const Block whole = whole_matrix(dst, src, wide, options);
    const bool computed =
        options->scale_rule != MXCVT_SCALE_GIVEN && dst->format.scale != MXCVT_NONE;
    dst->tensor_scale = tensor_scale(&whole, options);
    memset(dst->data, 0, dst->data_size);
    if (computed)
        memset(dst->scales, 0, dst->scales_size);

    for (size_t i = 0; i < block_count(dst); i++) {
        const Block b = nth_block(whole, i);
        if (computed)
            choose_scale(&b, options);
        const double scale = stored_scale(&b);
        for (size_t r = b.top; r < b.bottom; r++) {
            for (size_t c = b.left; c < b.right; c++) {
                const Slot slot = element_slot(dst, r, c);
                put_code(slot.row, slot.index, slot.bits,
                         oracle_code(dst->format.element, scaled(dst, wide_at(&b, r, c), scale),
                                     options->rounding, oracle_noise(options, r * dst->cols + c),
                                     options->overflow));
            }
        }
    }
}

static double decoded(const mxcvt_tensor *t, double element, double scale) {
    if (t->format.scale == MXCVT_NONE)
        return element;
    if (t->format.scale == MXCVT_E4M3)
        scale = t->tensor_scale * (float)scale;
    const double product =
        t->format.scale == MXCVT_E8M0 ? element * scale : (float)element * (float)scale;
    return isnan(product) ? NAN : product;
}

void oracle_dequantize(void *dst, mxcvt_type wide, const mxcvt_tensor *src,
                       const mxcvt_options *options) {
    const Block whole = whole_matrix(src, dst, wide, options);
    const mxcvt_type element = src->format.element;
    for (size_t i = 0; i < block_count(src); i++) {
        const Block b = nth_block(whole, i);
        const double scale = stored_scale(&b);
        for (size_t r = b.top; r < b.bottom; r++) {
            for (size_t c = b.left; c < b.right; c++) {
                const Slot slot = element_slot(src, r, c);
                const uint32_t code =
                    get_code(slot.row, slot.index, slot.bits) % (1U << oracle_bits(element));
                const double value = decoded(src, oracle_value(element, code), scale);
                put_code(dst, r * b.stride + c, oracle_bits(wide),
                         oracle_code(wide, value, MXCVT_ROUND_NEAREST, 0, options->overflow));
            }
        }
    }
}

static void copy_scales(mxcvt_tensor *dst, size_t to, const mxcvt_tensor *src, size_t from) {
    const size_t across = blocks_along(src->cols, src->format.block_cols);
    for (size_t c = 0; src->format.scale != MXCVT_NONE && c < across; c++)
        memcpy(scale_address(&(Block){dst, .r = to / dst->format.block_rows, .c = c}),
               scale_address(&(Block){src, .r = from / src->format.block_rows, .c = c}),
               oracle_bits(src->format.scale) / 8);
}

void oracle_copy_row(mxcvt_tensor *dst, size_t to, const mxcvt_tensor *src, size_t from) {
    memset((uint8_t *)dst->data + to * dst->row_bytes, 0, dst->row_bytes);
    copy_scales(dst, to, src, from);
    for (size_t c = 0; c < src->cols; c++) {
        const Slot in = element_slot(src, from, c), out = element_slot(dst, to, c);
        put_code(out.row, out.index, out.bits,
                 get_code(in.row, in.index, in.bits) % (1U << oracle_bits(src->format.element)));
    }
}

void oracle_repack(mxcvt_tensor *dst, const mxcvt_tensor *src) {
    memset(dst->scales, 0, dst->scales_size);
    dst->tensor_scale = src->tensor_scale;
    if (dst->format.block_rows == MXCVT_WHOLE_AXIS)
        copy_scales(dst, 0, src, 0);
    for (size_t r = 0; r < src->rows; r++)
        oracle_copy_row(dst, r, src, r);
}
