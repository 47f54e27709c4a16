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
#include "encode_fp8_tmpl.h"
#include "encode_mx_tmpl.h"
#include "encode_nvfp4_tmpl.h"
#include "nvfp4_search_tmpl.h"
#include "small_input_tmpl.h"

static void bind_fast_paths(Kernels *kernels) {
    FOR_WIDE_TYPES(BIND, encode_mx)
    FOR_WIDE_TYPES(BIND, encode_small)
    FOR_WIDE_TYPES(BIND, nvfp4_search)
    FOR_WIDE_TYPES(BIND, column_scales)
    FOR_WIDE_TYPES(BIND, decode_columns)
    BIND(encode_nvfp4, BF16)
    BIND(encode_fp8, BF16)
    BIND(decode_fp8_lut, BF16)
    kernels->nvfp4_tables = nvfp4_tables;
    kernels->divisor_table = divisor_table;
#if VECTOR_BYTES < 64 /* with more tables to a vector, loading them costs more than is gained */
    SLOTS(BF16).decode_fp4_lut = SLOTS(F16).decode_fp4_lut = TIERED(decode_fp4_lut);
#endif
}
