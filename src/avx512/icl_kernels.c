/* The tier for Ice Lake, Zen 4 and later. It has only the fast paths that it speeds up. */
#define TIER avx512icl
#define USE_ICL 1
#define MX_LANE_BITS 8
#define OWN_FP4_ERRORS 1
#include "icl_decode_lut.h"
#include "icl_encode_fp8.h"

#include "simd/fast/columns_tmpl.h"
#include "simd/fast/encode_mx_tmpl.h"
#include "simd/fast/nvfp4_search_tmpl.h"

/* The search's values are in units of 1 / 4096, so a high byte is in sixteenths, and no tie between
 * FP4 values lies inside one. Replacing it subtracts the nearest. */
static uint8_t sixteenths_from_fp4[128]; /* written once, as the tier is bound */

static void make_error_table(const TypeInfo *fp4) {
    for (int i = 0; i < 128; i++) {
        const uint32_t nearest = nearest_code((i + 0.5) / 16, fp4, true);
        sixteenths_from_fp4[i] = (uint8_t)(i - (int)(16 * mxcvt_value_of(nearest, fp4)));
    }
}

ALWAYS_INLINE u16v fp4_error(u16v v) {
    const LongTable table = load_long_table(sixteenths_from_fp4);
    return (u16v)_mm512_mask2_permutex2var_epi8(M(table.first), M(v), 0xaaaaaaaaaaaaaaaa,
                                                M(table.second));
}

ALWAYS_INLINE Words fp4_errors(Words v, bool fit) {
    (void)fit;
    return (Words){fp4_error(v.front), fp4_error(v.back)};
}

void mxcvt_bind_avx512icl(Kernels *kernels) {
    make_rounding_tables(&mxcvt_types[MXCVT_E2M1]);
    make_rounding_tables(&mxcvt_types[MXCVT_E5M2]);
    make_rounding_tables(&mxcvt_types[MXCVT_E4M3]);
    make_error_table(&mxcvt_types[MXCVT_E2M1]);
    FOR_WIDE_TYPES(BIND, encode_mx)
    FOR_WIDE_TYPES(BIND, nvfp4_search)
    BIND(column_scales, F32)
    BIND(column_scales, F16)
    BIND(encode_fp8, BF16)
    BIND(divisor_table, BF16)
    BIND(decode_long_lut, F32)
    SLOTS(BF16).decode_long_lut = SLOTS(F16).decode_long_lut = TIERED(decode_long_lut);
}
