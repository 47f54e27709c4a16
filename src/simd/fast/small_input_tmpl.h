/* Encodes MX blocks one at a time, for an input so small that tiling it and setting up a loop would
 * be most of the work. Its count is any multiple of MX_BLOCK. In a plain cast, every scale is 1.
 *
 * A block's scale is scalar arithmetic on its largest magnitude. For FP4, that of 12 is the bf16
 * 0x4140, whose exponent field 130 gives the scale 130 - 2. The rounding is the general kernel's
 * own round16(), so it is exact. It declines a NaN, an Inf, and a scale that is not safe.
 */
#ifndef MXCVT_FAST_SMALL_INPUT_TMPL_H
#define MXCVT_FAST_SMALL_INPUT_TMPL_H

#include "encode_common_tmpl.h"

enum { BLOCK_VECTORS = MX_BLOCK / LANES16 };

ALWAYS_INLINE void write_block(uint8_t *dst, const u16v *x, u16v offset, const Rounder16 *r,
                               const Codec *codec, unsigned stored_bits) {
    uint8_t bytes[MAX(MX_BLOCK, VECTOR_BYTES)];
    UNROLL
    for (size_t v = 0; v < BLOCK_VECTORS; v += 2) {
        const u16v a = x[v], b = x[(v + 1) % BLOCK_VECTORS];
        const u8v codes =
            with_signs((Rounded){round16(a, offset, r, MXCVT_ROUND_NEAREST, false), a},
                       (Rounded){round16(b, offset, r, MXCVT_ROUND_NEAREST, false), b},
                       codec->element, ADD_EXPONENT, stored_bits);
        store_codes(bytes + v * LANES16 / 8 * stored_bits, in_order(codes), stored_bits,
                    nibble_order_of(codec));
    }
    memcpy(dst, bytes, (size_t)MX_BLOCK / 8 * stored_bits);
}

ALWAYS_INLINE bool encode_small(Run run, const Setup *setup, mxcvt_type wide) {
    const Codec *codec = &setup->codec;
    uint8_t *dst = run.dst;
    const Rounder16 r = make_rounder16(codec->element, true);
    for (size_t b = 0; b < run.count / MX_BLOCK;
         b++, dst += (size_t)MX_BLOCK / 8 * codec->stored_bits) {
        u16v x[BLOCK_VECTORS], magnitudes = {0};
        UNROLL
        for (size_t v = 0; v < BLOCK_VECTORS; v++) {
            x[v] = load_words(run.src, b * MX_BLOCK + v * LANES16, source_of(wide));
            magnitudes = max16(magnitudes, x[v] & BF16_MAGNITUDE);
        }
        const unsigned maximum = largest_lane(magnitudes);
        const int chosen =
            (int)((maximum + (setup->rule.carry >> 16)) >> 7) - max_exponent(codec->element);
        const int code = codec->scaled ? chosen : E8M0_ONE;
        if (maximum >= BF16_INF ||
            (maximum > 0 && (code < SAFE_SCALE_MIN >> 23 || code > SAFE_SCALE_MAX >> 23)))
            return false;
        run.scales[b] = (uint8_t)MAX(code, 0);
        const u16v offset =
            splat16((maximum ? (unsigned)(2 * E8M0_ONE - code) << 7 : BF16_ONE) + r.rebias);
        switch (codec->stored_bits) {
        case 4: write_block(dst, x, offset, &r, codec, 4); break;
        case 6: write_block(dst, x, offset, &r, codec, 6); break;
        default: write_block(dst, x, offset, &r, codec, 8); break;
        }
    }
    return true;
}

FOR_WIDE_TYPES(DEFINE_FAST_KERNEL, encode_small)

#endif
