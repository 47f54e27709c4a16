#include "driver/driver.h"

#undef COUNT_OF
#include "hostile.h"
#include "spy.h"

static WideKernels real, *watched;
static size_t taken, searched, unsure_blocks;

/* Only some CPUs choose streaming stores, so they are asked for at random. */
static bool watch(FastKernel *kernel, const Run *run, const Setup *setup) {
    Setup copy = *setup;
    copy.codec.stream = random_below(2);
    const bool accepted = kernel(run, &copy);
    end_streaming();
    taken += accepted ? run->count : 0;
    return accepted;
}

#define FOR_FAST_ENCODERS(X)                                                                       \
    X(encode_mx)                                                                                   \
    X(encode_mx_stochastic) X(encode_nvfp4) X(encode_fp8) X(encode_scaled) X(encode_small)
#define FOR_FAST_DECODERS(X)                                                                       \
    X(decode_fp4_lut) X(decode_fp8_lut) X(decode_long_lut) X(decode_scaled) X(decode_columns)
#define FOR_FAST_KERNELS(X) FOR_FAST_ENCODERS(X) FOR_FAST_DECODERS(X)
#define DEFINE_SPY(slot)                                                                           \
    static bool spy_##slot(const Run *run, const Setup *setup) {                                   \
        return watch(real.slot, run, setup);                                                       \
    }
FOR_FAST_KERNELS(DEFINE_SPY)

static size_t spy_nvfp4_search(uint16_t *unsure, uint8_t *stored, float *factors,
                               const uint32_t *maxima, const uint8_t *src, size_t count,
                               const ScaleRule *rule) {
    const size_t found = real.nvfp4_search(unsure, stored, factors, maxima, src, count, rule);
    searched += count / 16;
    unsure_blocks += found;
    return found;
}

static void start_watching(mxcvt_isa isa, mxcvt_type wide) {
    const Kernels *kernels = mxcvt_machine()->usable[isa];
    assert_int_equal(kernels->isa, isa);
    watched = (WideKernels *)kernels_for(kernels, wide);
    real = *watched;
    taken = 0;
#define WATCH(slot) watched->slot = real.slot ? spy_##slot : NULL;
    FOR_FAST_KERNELS(WATCH)
    WATCH(nvfp4_search)
}

static void stop_watching(mxcvt_isa isa, const mxcvt_tensor *t, mxcvt_type wide, bool same,
                          Demand demand) {
    *watched = real;
    assert_canaries();
    const size_t least = demand == ALL ? t->rows * t->cols : demand == SOME;
    if (!same || taken < least)
        fail_msg(
            "%s, %s and %s, scale %s, block %u x %u, packing %d, %zu x %zu: %s, and fast paths "
            "took %zu",
            mxcvt_isa_name(isa), mxcvt_type_name(t->format.element), mxcvt_type_name(wide),
            mxcvt_type_name(t->format.scale), t->format.block_rows, t->format.block_cols,
            t->format.packing, t->rows, t->cols, same ? "same bytes" : "other bytes", taken);
}

static bool has_fast_paths(mxcvt_isa isa) { return isa >= MXCVT_ISA_NEON; }
static bool works_on_bytes(mxcvt_isa isa) {
    return isa == MXCVT_ISA_NEON || isa == MXCVT_ISA_AVX512ICL;
}

#define FOR_EACH_FAST_TIER(isa)                                                                    \
    FOR_EACH_TIER (isa)                                                                            \
        if (has_fast_paths(isa))

static size_t wide_bytes(const mxcvt_tensor *t, mxcvt_type wide, const mxcvt_options *options) {
    const size_t stride = options->row_stride ? options->row_stride : t->cols;
    return ((t->rows - 1) * stride + t->cols) * wide_size(wide);
}

static mxcvt_tensor guarded_tensor(const mxcvt_tensor *tensor) {
    mxcvt_tensor copy = *tensor;
    copy.data = guarded_copy(1, tensor->data, tensor->data_size);
    copy.scales = guarded_copy(2, tensor->scales, tensor->scales_size);
    return copy;
}

/* Where subnormal codes abound, the tiers that work on words do better with the general kernel. */
static bool may_decline(mxcvt_isa isa, const mxcvt_format *f, mxcvt_scale_rule rule) {
    const unsigned bits = mxcvt_types[f->element].bits;
    const bool chooses = f->block_rows == 1 && f->block_cols == 32 && rule != MXCVT_SCALE_GIVEN;
    return !works_on_bytes(isa) &&
           (f->scale == MXCVT_NONE ? bits > 4 : bits == 6 && !chooses && f->block_cols >= 32);
}

void spy_on_quantize(mxcvt_tensor *tensor, const void *src, mxcvt_type wide, mxcvt_options options,
                     Demand demand) {
    mxcvt_tensor before = new_tensor(tensor->format, tensor->rows, tensor->cols);
    memcpy(before.scales, tensor->scales, tensor->scales_size);
    before.tensor_scale = tensor->tensor_scale;
    options.isa = MXCVT_ISA_SCALAR;
    assert_ok(mxcvt_quantize(tensor, src, wide, &options));

    FOR_EACH_FAST_TIER (isa) {
        options.isa = isa;
        mxcvt_tensor actual = guarded_tensor(&before);
        start_watching(isa, wide);
        assert_ok(mxcvt_quantize(&actual, guarded_copy(0, src, wide_bytes(tensor, wide, &options)),
                                 wide, &options));
        stop_watching(isa, tensor, wide,
                      memcmp(actual.data, tensor->data, tensor->data_size) == 0 &&
                          memcmp(actual.scales, tensor->scales, tensor->scales_size) == 0,
                      may_decline(isa, &tensor->format, options.scale_rule) ? ANY_SHARE : demand);
    }
    free_tensor(&before);
}

/* Tables take whatever the tests call ordinary. decode_scaled declines the NaNs that they put in
 * casts, and what might saturate in f16. */
static bool has_fast_decoder(mxcvt_isa isa, const mxcvt_format *f, mxcvt_type wide, bool saturate) {
    const unsigned bits = mxcvt_types[f->element].bits;
    const bool has_long_luts = isa == MXCVT_ISA_AVX512ICL && f->block_cols >= 32;
    if (f->scale == MXCVT_NONE)
        return has_long_luts;
    if (f->block_cols == 1 || (bits == 8 && !(saturate && wide == MXCVT_F16)))
        return true;
    if (wide == MXCVT_F32)
        return f->scale == MXCVT_E4M3 && f->packing <= MXCVT_PACK_HIGH_FIRST;
    return bits == 4 || has_long_luts;
}

void spy_on_dequantize(const mxcvt_tensor *tensor, mxcvt_type wide, mxcvt_options options,
                       Demand demand) {
    const size_t size = wide_bytes(tensor, wide, &options);
    uint8_t *before = memset(malloc(2 * size), 0x5a, 2 * size), *expected = before + size;
    options.isa = MXCVT_ISA_SCALAR;
    assert_ok(mxcvt_dequantize(expected, wide, tensor, &options));

    FOR_EACH_FAST_TIER (isa) {
        options.isa = isa;
        void *actual = guarded_copy(0, before, size);
        const mxcvt_tensor input = guarded_tensor(tensor);
        start_watching(isa, wide);
        assert_ok(mxcvt_dequantize(actual, wide, &input, &options));
        stop_watching(isa, tensor, wide, memcmp(actual, expected, size) == 0,
                      has_fast_decoder(isa, &tensor->format, wide,
                                       options.overflow == MXCVT_OVERFLOW_SATURATE)
                          ? demand
                          : ANY_SHARE);
    }
    free(before);
}

void spy_on_flat_encoding(mxcvt_tensor *t, const void *src, mxcvt_type wide, Demand demand) {
    const size_t groups = t->scales_size;
    uint32_t *words = calloc(groups + 1, sizeof *words);
    uint8_t *before = calloc(t->data_size, 1);
    assert_ok(mxcvt_quantize(t, src, wide, &(mxcvt_options){.isa = MXCVT_ISA_SCALAR}));
    for (size_t g = 0; g < groups; g++)
        words[g] = (uint32_t)((uint8_t *)t->scales)[g] << 23;

    FOR_EACH_FAST_TIER (isa) {
        const mxcvt_options options = {.isa = isa};
        const void *input = guarded_copy(0, src, t->cols * wide_size(wide));
        const float *scales = guarded_copy(2, words, groups * sizeof *words);
        void *actual = guarded_copy(1, before, t->data_size);
        start_watching(isa, wide);
        assert_ok(groups
                      ? mxcvt_pk8_encode(actual, t->format.element, input, wide, t->cols, scales,
                                         NULL, &options)
                      : mxcvt_convert(actual, t->format.element, input, wide, t->cols, &options));
        stop_watching(isa, t, wide, memcmp(actual, t->data, t->data_size) == 0,
                      may_decline(isa, &t->format, MXCVT_SCALE_GIVEN) ? ANY_SHARE : demand);
    }
    free(before);
    free(words);
}

double share_left_unsure(void) {
    const double share = searched ? (double)unsure_blocks / (double)searched : 1;
    searched = unsure_blocks = 0;
    return share;
}

bool any_tier_has_fast_paths(void) {
    FOR_EACH_FAST_TIER (isa)
        return true;
    return false;
}
