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
    static bool TIERED(quantize_mx_##name)(uint8_t *dst, uint8_t *scales, const uint8_t *src,      \
                                           size_t count, const Plan *plan) {                       \
        return encode_mx(dst, scales, src, count, plan, wide);                                     \
    }                                                                                              \
    static void TIERED(column_scales_##name)(uint8_t *scales, const uint8_t *src,                  \
                                             size_t row_bytes, size_t rows, size_t count,          \
                                             const ScaleRule *rule) {                              \
        column_scales(scales, src, row_bytes, rows, count, rule, wide);                            \
    }                                                                                              \
    static bool TIERED(decode_columns_##name)(uint8_t *dst, const uint8_t *src, size_t count,      \
                                              const uint8_t *scales, const Codec *codec) {         \
        return decode_columns(dst, src, count, scales, codec, wide);                               \
    }                                                                                              \
    static bool TIERED(quantize_few_##name)(uint8_t *dst, uint8_t *scales, const uint8_t *src,     \
                                            size_t blocks, const Codec *codec, uint32_t carry) {   \
        return encode_small(dst, scales, src, blocks, codec, carry, wide);                         \
    }                                                                                              \
    static size_t TIERED(sieve_##name)(uint16_t *unsure, uint8_t *scales, float *factors,          \
                                       const uint32_t *maxima, const uint8_t *src, size_t count,   \
                                       const ScaleRule *rule) {                                    \
        return nvfp4_search(unsure, scales, factors, maxima, src, count, rule, wide);              \
    }

FOR_WIDE_TYPES(DEFINE_SHORTCUTS)

#define BIND_SHORTCUTS(name, wide)                                                                 \
    slots_for(kernels, wide)->encode_mx = TIERED(quantize_mx_##name);                              \
    slots_for(kernels, wide)->column_scales = TIERED(column_scales_##name);                        \
    slots_for(kernels, wide)->decode_columns = TIERED(decode_columns_##name);                      \
    slots_for(kernels, wide)->encode_small = TIERED(quantize_few_##name);                          \
    slots_for(kernels, wide)->nvfp4_search = TIERED(sieve_##name);

static void bind_shortcuts(Kernels *kernels) {
    FOR_WIDE_TYPES(BIND_SHORTCUTS)
    slots_for(kernels, MXCVT_BF16)->encode_nvfp4 = encode_nvfp4;
    slots_for(kernels, MXCVT_BF16)->divide = divide_bf16;
    slots_for(kernels, MXCVT_BF16)->decode_fp8_lut = decode_fp8_lut;
#if VECTOR_BYTES < 64 /* with more units, fetching their luts costs more than is gained */
    slots_for(kernels, MXCVT_BF16)->decode_fp4_lut = slots_for(kernels, MXCVT_F16)->decode_fp4_lut =
        decode_fp4_lut;
#endif
    kernels->divisor = make_divisor;
    kernels->staircase = make_quotient_table;
}
