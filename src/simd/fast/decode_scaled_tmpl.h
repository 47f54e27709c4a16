/* Decodes FP8 and NVFP4 to any wide type, under scales of any value, by way of the CPU's conversion
 * from f16.
 *
 * A code's exponent and mantissa fit in f16's, and its subnormals line up with f16's. So a shift
 * makes it an f16, whose value is too small by a power of two:
 *
 *     E4M3   s eeee mmm
 *     f16    s 0eeee mmm0000000     the value over 2^8
 *
 * The factor makes up for that exactly, so the product in f32 is the general kernel's.
 *
 * It declines a run with a NaN or an Inf among its codes. The driver gives it no FNUZ type, and no
 * factor under which a product could overflow. A block is a single column, or has 16 elements or
 * more.
 */
#ifndef MXCVT_FAST_DECODE_SCALED_TMPL_H
#define MXCVT_FAST_DECODE_SCALED_TMPL_H

#include "primitives.h"
#include "simd/unpack_tmpl.h"

/* LANES16 codes from i on. FP8 is moved up from a signed byte, and FP4 down from the top. */
ALWAYS_INLINE u16v codes_as_f16(const uint8_t *src, size_t i, u16v multiplier, u16v fields,
                                unsigned bits) {
    return fields & (bits == 8 ? load_signed_8bit(src + i) * multiplier
                               : (u16v)((i16v)(load_4bit(src + i / 2) * multiplier) >> 3));
}

/* LANES16 elements from i on. */
ALWAYS_INLINE void write_rounded(uint8_t *dst, size_t i, Pair x, mxcvt_type wide, bool stream) {
    if (wide == MXCVT_BF16) {
        const Halves halves = split_halves(x);
        store_or_stream(dst + 2 * i, (u32v)in_order((u8v)round_to_bf16(halves.high, halves.low)),
                        stream);
    } else if (wide == MXCVT_F16 && stream) {
        stream_f16(dst + 2 * i, x);
    } else {
        store_wide(dst, i, x, wide, stream);
    }
}

ALWAYS_INLINE bool decode_scaled_loop(Run run, const Codec *codec, mxcvt_type wide, unsigned bits,
                                      unsigned block_shift, bool stream) {
    const TypeInfo *element = codec->element;
    const unsigned m = bits == 4 ? 1 : element->mantissa_bits;
    const u16v multiplier = bits == 8 ? splat16(1U << (10 - m)) : make_unpacker(codec, 4).to_top;
    const u16v fields = splat16(BF16_SIGN | ((1U << (bits - 1)) - 1) << (10 - m));
    const u32v rebias = splat32((uint32_t)(127 + 15 - element->bias) << 23);
    u8v largest = {0};

    FOR_EACH_OVERLAPPING (first, run.count, UNROLLED) {
        uint8_t *dst = run.dst + first * wide_size(wide);
        const uint8_t *src = run.src + first / 8 * bits;
        prefetch(src, WRITE_AHEAD, (size_t)UNROLLED / 8 * bits);
        prefetch_output(dst, UNROLLED * wide_size(wide), stream);
        _Alignas(VECTOR_BYTES) uint8_t f16[2 * UNROLLED];
        UNROLL
        for (size_t i = 0; i < UNROLLED; i += LANES16) {
            if (bits == 8 && i % VECTOR_BYTES == 0)
                largest = max8(largest, (u8v)load(src + i) & 0x7f);
            store(f16 + 2 * i, (u32v)codes_as_f16(src, i, multiplier, fields, bits));
        }
        if (LANES128 > 1) /* x86 converts from memory sooner than from half a register */
            __asm__("" : "+m"(f16));
        UNROLL
        for (size_t i = 0; i < UNROLLED; i += LANES16) {
            const Pair x = load_wide(f16, i, MXCVT_F16);
            const Pair f = load_step_factors(run.factors, first, i, block_shift);
            write_rounded(dst, i,
                          (Pair){multiply(x.first, multiply(f.first, rebias)),
                                 multiply(x.second, multiply(f.second, rebias))},
                          wide, stream);
        }
    }
    return !any_less8(splat8(element->max_code), largest);
}

ALWAYS_INLINE bool decode_any_stores(Run run, const Codec *codec, mxcvt_type wide, unsigned bits,
                                     unsigned shift) {
    return can_stream(run.dst, codec) ? decode_scaled_loop(run, codec, wide, bits, shift, true)
                                      : decode_scaled_loop(run, codec, wide, bits, shift, false);
}

ALWAYS_INLINE bool decode_scaled(Run run, const Setup *setup, mxcvt_type wide) {
    const unsigned shift = setup->codec.block_shift;
    if (setup->codec.stored_bits == 4)
        return shift == NVFP4_BLOCK_SHIFT &&
               decode_any_stores(run, &setup->codec, wide, 4, NVFP4_BLOCK_SHIFT);
    if (shift == 0)
        return decode_any_stores(run, &setup->codec, wide, 8, 0);
    if (shift == MX_BLOCK_SHIFT)
        return decode_any_stores(run, &setup->codec, wide, 8, MX_BLOCK_SHIFT);
    if (1U << shift >= UNROLLED)
        return decode_any_stores(run, &setup->codec, wide, 8, MAX(shift, 7));
    return shift >= 4 && decode_any_stores(run, &setup->codec, wide, 8, shift);
}

FOR_WIDE_TYPES(DEFINE_FAST_KERNEL, decode_scaled)

#endif
