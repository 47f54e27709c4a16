/* The primitives of simd/fast/primitives.h in NEON. */
#ifndef MXCVT_NEON_FAST_PRIMITIVES_H
#define MXCVT_NEON_FAST_PRIMITIVES_H

#include "primitives.h"

#include "simd/fast/primitives.h"

ALWAYS_INLINE Words load_by_128(const uint8_t *src) {
    return (Words){(u16v)load(src), (u16v)load(src + VECTOR_BYTES)};
}

ALWAYS_INLINE Pair join_by_128(Words halves) {
    return (Pair){(u32v)halves.front, (u32v)halves.back};
}

ALWAYS_INLINE Bytes split_bytes(Words halves) {
    return (Bytes){pack_bytes(halves.front, halves.back), pack_signs(halves.front, halves.back)};
}

ALWAYS_INLINE Words join_bytes(Bytes bytes) {
    return (Words){(u16v)vzip1q_u8(U8(bytes.low), U8(bytes.high)),
                   (u16v)vzip2q_u8(U8(bytes.low), U8(bytes.high))};
}

ALWAYS_INLINE u32v load_bf16(const uint8_t *src) {
    return (u32v)vshll_n_u16(vreinterpret_u16_u8(vld1_u8(src)), 16);
}

ALWAYS_INLINE u16v load_signed_8bit(const uint8_t *src) {
    return (u16v)vmovl_s8(vld1_s8((const int8_t *)src));
}

ALWAYS_INLINE Halves split_halves(Pair pair) {
    return (Halves){low_halves(pair), high_halves(pair)};
}

/* The conversion would make a NaN zero. */
ALWAYS_INLINE int32x4_t round_to_int32(u32v f32) {
    return vcvtnq_s32_f32(vmaxnmq_f32((float32x4_t)f32, vdupq_n_f32(-32768)));
}

ALWAYS_INLINE u16v round_to_integers(Pair f32) {
    return (u16v)vqmovn_high_s32(vqmovn_s32(round_to_int32(f32.first)), round_to_int32(f32.second));
}

ALWAYS_INLINE u8v pack_signed(u16v a, u16v b) {
    return (u8v)vqmovn_high_s16(vqmovn_s16(S16(a)), S16(b));
}

ALWAYS_INLINE u8v pack_unsigned(u16v a, u16v b) {
    return (u8v)vqmovun_high_s16(vqmovun_s16(S16(a)), S16(b));
}

ALWAYS_INLINE u16v add_signed16(u16v a, u16v b) { return (u16v)vqaddq_s16(S16(a), S16(b)); }

ALWAYS_INLINE void stream_f16(uint8_t *dst, Pair f32) { store(dst, (u32v)round_to_f16(f32)); }

ALWAYS_INLINE Bytes bf16_bytes(u8v mantissas, u8v exponents, u8v signs) {
    return (Bytes){(u8v)vsliq_n_u8(U8(mantissas), U8(exponents), 7),
                   (u8v)vsriq_n_u8(U8(signs), U8(exponents), 1)};
}

ALWAYS_INLINE u8v min8(u8v a, u8v b) { return (u8v)vminq_u8(U8(a), U8(b)); }
ALWAYS_INLINE u8v max8(u8v a, u8v b) { return (u8v)vmaxq_u8(U8(a), U8(b)); }
ALWAYS_INLINE u8v add8(u8v a, u8v b) { return (u8v)vqaddq_u8(U8(a), U8(b)); }
ALWAYS_INLINE u8v subtract8(u8v a, u8v b) { return (u8v)vqsubq_u8(U8(a), U8(b)); }
ALWAYS_INLINE u8v average8(u8v a, u8v b) { return (u8v)vrhaddq_u8(U8(a), U8(b)); }
ALWAYS_INLINE u16v add16(u16v a, u16v b) { return (u16v)vqaddq_u16(U16(a), U16(b)); }
ALWAYS_INLINE u16v max_unsigned16(u16v a, u16v b) { return (u16v)vmaxq_u16(U16(a), U16(b)); }
ALWAYS_INLINE u8v decrement_if_less(u8v v, u8v a, u8v b) { return v + (u8v)(a < b); }
ALWAYS_INLINE bool any_less8(u8v a, u8v b) { return any_bit((u32v)(a < b)); }

ALWAYS_INLINE unsigned largest_lane(u16v v) { return vmaxvq_u16(U16(v)); }

ALWAYS_INLINE unsigned lane_mask(i32v v) { return vaddvq_u32(U32((u32v)v & 1 << lane_numbers())); }

ALWAYS_INLINE u16v multiply_high(u16v a, u16v b) {
    return high_halves((Pair){(u32v)vmull_u16(vget_low_u16(U16(a)), vget_low_u16(U16(b))),
                              (u32v)vmull_high_u16(U16(a), U16(b))});
}

ALWAYS_INLINE u32v add_squares(u32v sums, u16v v) {
    const int32x4_t first = vmull_s16(vget_low_s16(S16(v)), vget_low_s16(S16(v)));
    return sums + (u32v)vpaddq_s32(first, vmull_high_s16(S16(v), S16(v)));
}

ALWAYS_INLINE u8v insert_table(u8v tables, const uint8_t table[16], unsigned first_lane) {
    return first_lane == 0 ? load_table(table) : tables;
}

ALWAYS_INLINE u16v merge_maxima(u16v a, u16v b, unsigned level) {
    (void)level;
    return (u16v)vpmaxq_u16(U16(a), U16(b));
}

ALWAYS_INLINE u16v from_tree_order(u16v v) { return v; }
ALWAYS_INLINE u16v to_tree_order(u16v v) { return v; }

ALWAYS_INLINE Words interleave_words(u16v a, u16v b) {
    return (Words){(u16v)vzip1q_u16(U16(a), U16(b)), (u16v)vzip2q_u16(U16(a), U16(b))};
}

ALWAYS_INLINE u16v nibble_weights(bool high_first) { return splat16(high_first ? 0x1001 : 0x0110); }

/* The products gather two codes in each high byte. */
ALWAYS_INLINE u8v join_nibbles(u8v first, u8v second, u16v weights) {
    return pack_signs((u16v)first * weights, (u16v)second * weights);
}

ALWAYS_INLINE u32v join_sixes(u8v codes) {
    const uint32x4_t twos = U32(vsliq_n_u16(U16(codes), U16((u16v)codes >> 8), 6));
    return (u32v)vsliq_n_u32(twos, U32((u32v)twos >> 16), 12);
}

#endif
