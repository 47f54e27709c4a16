/* The tier for Ice Lake, Zen 4 and later. It keeps AVX-512's general kernels. */
#include "icl_decode_lut.h"
#include "icl_encode_fp8.h"
#include "icl_mx_bytes.h"

/* The nvfp4_search's values are in units of 1 / 4096, so a high byte is in sixteenths, and no tie
 * between FP4 values lies inside one. Replacing it subtracts the nearest. */
#define HAS_FP4_ERRORS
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

ALWAYS_INLINE Words fp4_errors(Words v) { return (Words){fp4_error(v.front), fp4_error(v.back)}; }

#define TIER avx512icl
#include "simd/fast/tier_tmpl.h"

void mxcvt_bind_avx512icl(Kernels *kernels) {
    make_row_tables(&mxcvt_types[MXCVT_E2M1]);
    make_row_tables(&mxcvt_types[MXCVT_E5M2]);
    make_row_tables(&mxcvt_types[MXCVT_E4M3]);
    make_error_table(&mxcvt_types[MXCVT_E2M1]);
    bind_shortcuts(kernels);
    slots_for(kernels, MXCVT_BF16)->decode_long_lut = decode_long_lut;
    slots_for(kernels, MXCVT_F16)->decode_long_lut = decode_long_lut;
    slots_for(kernels, MXCVT_F32)->decode_long_lut = paint_long_f32;
}
