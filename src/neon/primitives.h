/* The primitives of simd/primitives.h in NEON. */
#ifndef MXCVT_NEON_PRIMITIVES_H
#define MXCVT_NEON_PRIMITIVES_H

#ifdef __aarch64__
#include <arm_neon.h>
#define INLINE_IF_NATIVE ALWAYS_INLINE
#else
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/arm/neon.h>
/* For what SIMDe does lane by lane, and which would swell every kernel. */
#define INLINE_IF_NATIVE static __attribute__((noinline))
#endif

#define VECTOR_BYTES 16
#include "simd/primitives.h"

#define U8(v) ((uint8x16_t)(v))
#define U16(v) ((uint16x8_t)(v))
#define S16(v) ((int16x8_t)(v))
#define U32(v) ((uint32x4_t)(v))
#define S32(v) ((int32x4_t)(v))

INLINE_IF_NATIVE u8v table_lookup(u8v v, u8v index) { return (u8v)vqtbl1q_u8(U8(v), U8(index)); }
ALWAYS_INLINE u8v shuffle_bytes(u8v table, u8v index) { return table_lookup(table, index); }

INLINE_IF_NATIVE u16v shift_lanes(u16v v, u16v count) {
    return (u16v)vshlq_u16(U16(v), S16(count));
}

ALWAYS_INLINE u16v min_unsigned16(u16v a, u16v b) { return (u16v)vminq_u16(U16(a), U16(b)); }
ALWAYS_INLINE u16v subtract16(u16v a, u16v b) { return (u16v)vqsubq_u16(U16(a), U16(b)); }
ALWAYS_INLINE u16v min16(u16v a, u16v b) { return (u16v)vminq_s16(S16(a), S16(b)); }
ALWAYS_INLINE u16v max16(u16v a, u16v b) { return (u16v)vmaxq_s16(S16(a), S16(b)); }
ALWAYS_INLINE u32v min32(u32v a, u32v b) { return (u32v)vminq_s32(S32(a), S32(b)); }
ALWAYS_INLINE u32v max32(u32v a, u32v b) { return (u32v)vmaxq_s32(S32(a), S32(b)); }

ALWAYS_INLINE u16v if_greater16(u16v a, u16v b, u16v then, u16v otherwise) {
    return (u16v)vbslq_u16(vcgtq_s16(S16(a), S16(b)), U16(then), U16(otherwise));
}

ALWAYS_INLINE u32v if_greater32(u32v a, u32v b, u32v then, u32v otherwise) {
    return (u32v)vbslq_u32(vcgtq_s32(S32(a), S32(b)), U32(then), U32(otherwise));
}

ALWAYS_INLINE u16v unless_zero(u16v magnitudes, u16v v) {
    return if_greater16(magnitudes, (u16v){0}, v, (u16v){0});
}

ALWAYS_INLINE bool any_bit(u32v v) { return vmaxvq_u32(U32(v)) != 0; }

/* The shift reads only the count's low byte, so the count is clamped first. */
ALWAYS_INLINE u16v shift_left16(u16v v, u16v count) {
    return shift_lanes(v, max16(count, (u16v)vdupq_n_s16(-8)));
}

ALWAYS_INLINE u16v round_to_high_byte(u16v v) { return (v + 0x7f + (v >> 8 & 1)) >> 8; }

ALWAYS_INLINE u8v load_table(const uint8_t table[16]) { return (u8v)vld1q_u8(table); }

ALWAYS_INLINE u32v permute32(u32v v, u32v index) {
    return (u32v)shuffle_bytes((u8v)v, (u8v)(index * 0x04040404 + 0x03020100));
}

ALWAYS_INLINE u32v even_lanes(Pair pair) {
    return (u32v)vuzp1q_u32(U32(pair.first), U32(pair.second));
}
ALWAYS_INLINE u32v odd_lanes(Pair pair) {
    return (u32v)vuzp2q_u32(U32(pair.first), U32(pair.second));
}

ALWAYS_INLINE Pair deal_lanes(Pair pair, unsigned passes_left) {
    (void)passes_left;
    return (Pair){even_lanes(pair), odd_lanes(pair)};
}

ALWAYS_INLINE u16v low_halves(Pair pair) {
    return (u16v)vuzp1q_u16(U16(pair.first), U16(pair.second));
}
ALWAYS_INLINE u16v high_halves(Pair pair) {
    return (u16v)vuzp2q_u16(U16(pair.first), U16(pair.second));
}

ALWAYS_INLINE Pair as_high_halves(u16v v) {
    return (Pair){(u32v)vzip1q_u16(vdupq_n_u16(0), U16(v)),
                  (u32v)vzip2q_u16(vdupq_n_u16(0), U16(v))};
}

ALWAYS_INLINE u16v interleave_low_halves(Pair pair) {
    return (u16v)vtrn1q_u16(U16(pair.first), U16(pair.second));
}
ALWAYS_INLINE u16v interleave_high_halves(Pair pair) {
    return (u16v)vtrn2q_u16(U16(pair.first), U16(pair.second));
}

ALWAYS_INLINE u8v pack_bytes(u16v a, u16v b) { return (u8v)vuzp1q_u8(U8(a), U8(b)); }
ALWAYS_INLINE u8v pack_signs(u16v a, u16v b) { return (u8v)vuzp2q_u8(U8(a), U8(b)); }
ALWAYS_INLINE u8v in_order(u8v bytes) { return bytes; }

ALWAYS_INLINE u32v load_32s(const uint8_t *src, size_t pitch) {
    (void)pitch;
    return (u32v)vld1q_u8(src);
}

#ifdef __aarch64__
ALWAYS_INLINE u32v load_f16(const uint8_t *src) {
    return (u32v)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(src)));
}

ALWAYS_INLINE u16v round_to_f16(Pair pair) {
    return (u16v)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)pair.first), (float32x4_t)pair.second);
}
#else
#include "portable_f16.h"
#endif

ALWAYS_INLINE u32v round_to_f32(Pair f64) {
    return (u32v)vcombine_f32(vcvt_f32_f64((float64x2_t)f64.first),
                              vcvt_f32_f64((float64x2_t)f64.second));
}

ALWAYS_INLINE Pair as_f64(u32v f32) {
    return (Pair){(u32v)vcvt_f64_f32(vget_low_f32((float32x4_t)f32)),
                  (u32v)vcvt_f64_f32(vget_high_f32((float32x4_t)f32))};
}

ALWAYS_INLINE u16v load_8bit(const uint8_t *src) { return (u16v)vmovl_u8(vld1_u8(src)); }

ALWAYS_INLINE u16v load_4bit(const uint8_t *src) {
    const u16v twice = {0, 0, 1, 1, 2, 2, 3, 3};
    return (u16v)shuffle_bytes((u8v)vdupq_n_u32(read_uint(src, 0, 4)), (u8v)(twice | 0x8000));
}

ALWAYS_INLINE u16v load_6bit(const uint8_t *src) {
    const u8v bytes = (u8v)(u32v){read_uint(src, 0, 4), read_uint(src, 2, 2)};
    return (u16v)shuffle_bytes(bytes, (u8v){0, 1, 0, 1, 1, 2, 1, 2, 3, 4, 3, 4, 4, 5, 4, 5});
}

ALWAYS_INLINE void store_low_bytes(uint8_t *dst, u16v v) { vst1_u8(dst, vmovn_u16(U16(v))); }

ALWAYS_INLINE void store_low_3_bytes(uint8_t *dst, u32v v) {
    const u8v packed = shuffle_bytes((u8v)v, (u8v){0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14});
    const uint32_t last = ((u32v)packed)[2];
    vst1_u8(dst, vget_low_u8(U8(packed)));
    memcpy(dst + 8, &last, sizeof last);
}

/* Arm cores notice a stream of whole lines by themselves. */
ALWAYS_INLINE void store_streaming(uint8_t *dst, u32v v) { vst1q_u8(dst, U8(v)); }

#endif
