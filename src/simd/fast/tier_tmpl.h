/* Stamps out a tier's shortcuts, and bind_shortcuts(), which puts them in a table.
 *
 * Parameters: TIER, the primitives of bytes.h, those that the templates below name, and HAS_DIVIDE
 * if the tier has its own make_divisor() and divide_bf16().
 */
#include "core/tier.h"

#include "columns_tmpl.h"
#include "decode_lut_tmpl.h"
#include "encode_mx_tmpl.h"
#include "encode_nvfp4_tmpl.h"
#include "nvfp4_search_tmpl.h"
#include "small_input_tmpl.h"
#ifndef HAS_DIVIDE
#include "encode_fp8_tmpl.h"
#endif

#define DEFINE_SHORTCUTS(name, wide)                                                               \
    static bool TIERED(quantize_mx_##name)(uint8_t *dst, uint8_t *stored, const uint8_t *src,      \
                                           size_t count, const Plan *plan) {                       \
        return quantize_mx(dst, stored, src, count, plan, wide);                                   \
    }                                                                                              \
    static void TIERED(column_scales_##name)(uint8_t *stored, const uint8_t *src,                  \
                                             size_t row_bytes, size_t rows, size_t count,          \
                                             const ScaleRule *rule) {                              \
        column_scales(stored, src, row_bytes, rows, count, rule, wide);                            \
    }                                                                                              \
    static bool TIERED(decode_columns_##name)(uint8_t *dst, const uint8_t *src, size_t count,      \
                                              const uint8_t *stored, const Codec *codec) {         \
        return decode_columns(dst, src, count, stored, codec, wide);                               \
    }                                                                                              \
    static bool TIERED(quantize_few_##name)(uint8_t *dst, uint8_t *stored, const uint8_t *src,     \
                                            size_t blocks, const Codec *codec, uint32_t carry) {   \
        return quantize_few(dst, stored, src, blocks, codec, carry, wide);                         \
    }                                                                                              \
    static size_t TIERED(sieve_##name)(uint16_t *unsure, uint8_t *stored, float *factors,          \
                                       const uint32_t *maxima, const uint8_t *src, size_t count,   \
                                       const ScaleRule *rule) {                                    \
        return sieve(unsure, stored, factors, maxima, src, count, rule, wide);                     \
    }

FOR_WIDE_TYPES(DEFINE_SHORTCUTS)

#define BIND_SHORTCUTS(name, wide)                                                                 \
    slots_for(kernels, wide)->quantize_mx = TIERED(quantize_mx_##name);                            \
    slots_for(kernels, wide)->column_scales = TIERED(column_scales_##name);                        \
    slots_for(kernels, wide)->decode_columns = TIERED(decode_columns_##name);                      \
    slots_for(kernels, wide)->quantize_few = TIERED(quantize_few_##name);                          \
    slots_for(kernels, wide)->sieve = TIERED(sieve_##name);

static void bind_shortcuts(Kernels *kernels) {
    FOR_WIDE_TYPES(BIND_SHORTCUTS)
    slots_for(kernels, MXCVT_BF16)->quantize_nvfp4 = quantize_nvfp4;
    slots_for(kernels, MXCVT_BF16)->divide = divide_bf16;
    slots_for(kernels, MXCVT_BF16)->paint_fp8 = paint_fp8;
#if VECTOR_BYTES < 64 /* with more units, fetching their palettes costs more than is gained */
    slots_for(kernels, MXCVT_BF16)->paint_fp4 = slots_for(kernels, MXCVT_F16)->paint_fp4 =
        paint_fp4;
#endif
    kernels->divisor = make_divisor;
    kernels->staircase = make_staircase;
}
