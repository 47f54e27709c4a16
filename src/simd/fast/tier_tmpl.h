/* Defines a tier's fast paths, and bind_fast_paths(), for those that pay on every vector width.
 *
 * Parameters:
 *   TIER            the tier's name, as in avx2
 *   MX_LANE_BITS    8 or 16; see encode_mx_tmpl.h
 *   OWN_FP4_ERRORS  0 or 1; see nvfp4_search_tmpl.h
 *   the primitives of primitives.h
 */
#include "columns_tmpl.h"
#include "decode_lut_tmpl.h"
#include "decode_scaled_tmpl.h"
#include "encode_fp8_tmpl.h"
#include "encode_mx_tmpl.h"
#include "encode_nvfp4_tmpl.h"
#include "encode_scaled_tmpl.h"
#include "encode_stochastic_tmpl.h"
#include "nvfp4_search_tmpl.h"
#include "small_input_tmpl.h"

static void bind_fast_paths(Kernels *kernels) {
    FOR_WIDE_TYPES(BIND, encode_mx)
    FOR_WIDE_TYPES(BIND, encode_scaled)
    FOR_WIDE_TYPES(BIND, encode_small)
    FOR_WIDE_TYPES(BIND, nvfp4_search)
    FOR_WIDE_TYPES(BIND, column_scales)
    FOR_WIDE_TYPES(BIND, column_maxima)
    FOR_WIDE_TYPES(BIND, decode_columns)
    FOR_WIDE_TYPES(BIND, decode_scaled)
    FOR_16_BIT_TYPES(BIND, encode_nvfp4)
    FOR_16_BIT_TYPES(BIND, nvfp4_tables)
    FOR_16_BIT_TYPES(BIND, encode_fp8)
    FOR_16_BIT_TYPES(BIND, divisor_table)
    BIND(encode_mx_stochastic, BF16)
    BIND(decode_fp8_lut, BF16)
#if VECTOR_BYTES < 64 /* with more tables to a vector, loading them costs more than is gained */
    SLOTS(BF16).decode_fp4_lut = SLOTS(F16).decode_fp4_lut = TIERED(decode_fp4_lut);
#endif
}
