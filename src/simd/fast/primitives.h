/* The primitives that fast paths need beyond those of simd/primitives.h.
 *
 * Fast paths work on a byte for each element, and cut a run in two ways:
 *
 *     step    VECTOR_BYTES elements, whose codes fill a vector    16, 32 or 64
 *     group   8 steps, whose blocks' scales fit in a vector       128, 256 or 512
 *
 * Byte shuffles do not cross 128 bits, so each 128 bits hold 16 neighbouring elements, which can
 * have a table of their own.
 */
#ifndef MXCVT_FAST_PRIMITIVES_H
#define MXCVT_FAST_PRIMITIVES_H

#include "core/tier.h"
#include "simd/wide_tmpl.h"

enum { GROUP_STEPS = 8, GROUP = GROUP_STEPS * VECTOR_BYTES, LANES128 = VECTOR_BYTES / 16 };
enum { UNROLLED = MIN_FAST_RUN }; /* the elements in one pass of a loop that needs no groups */
_Static_assert((int)GROUP <= MIN_GROUPED_RUN, "a run holds a group");

/* Loops have no tail: the last pass overlaps the one before. */
#define FOR_EACH_OVERLAPPING(first, count, size)                                                   \
    for (size_t next = 0, first = 0; next < (count);                                               \
         next += (size), (first) = MIN(next, (count) - (size)))

/* A step in 16-bit lanes: the first 8 of each 16 elements, and the last 8. */
typedef struct Words {
    u16v front, back;
} Words;

/* A step's low bytes and its high bytes, in order. */
typedef struct Bytes {
    u8v low, high;
} Bytes;

/* Each 128 bits have the halves of a Pair's first vector there, and then of its second. That is
 * the order which in_order() undoes. */
typedef struct Halves {
    u16v low, high;
} Halves;

/* Of bf16 or f16, as a constant. */
ALWAYS_INLINE unsigned mantissa_bits_of(mxcvt_type wide) { return wide == MXCVT_F16 ? 10 : 7; }

ALWAYS_INLINE u8v splat8(unsigned value) { return (u8v){0} + (uint8_t)value; }

/* From a step in order, and back. */
ALWAYS_INLINE Words load_by_128(const uint8_t *src);
ALWAYS_INLINE Pair join_by_128(Words halves);
ALWAYS_INLINE Bytes split_bytes(Words halves);
ALWAYS_INLINE Words join_bytes(Bytes bytes);
/* In each 128 bits, the lanes of both in turn. */
ALWAYS_INLINE Words interleave_words(u16v a, u16v b);

/* LANES32 of bf16 as f32, and LANES16 of signed bytes. */
ALWAYS_INLINE u32v load_bf16(const uint8_t *src);
ALWAYS_INLINE u16v load_signed_8bit(const uint8_t *src);

ALWAYS_INLINE Halves split_halves(Pair pair);
/* From f32 to nearest even, in the order of Halves. It saturates, but gives -32768 for NaN, and
 * may for a value past 2^31. */
ALWAYS_INLINE u16v round_to_integers(Pair f32);
/* As pack_bytes(), from signed lanes. These saturate, and so does the sum. */
ALWAYS_INLINE u8v pack_signed(u16v a, u16v b);
ALWAYS_INLINE u8v pack_unsigned(u16v a, u16v b);
ALWAYS_INLINE u16v add_signed16(u16v a, u16v b);

/* round_to_f16() and store_streaming() in one. */
ALWAYS_INLINE void stream_f16(uint8_t *dst, Pair f32);

/* From mantissas below 128, exponents, and signs in the top bits. */
ALWAYS_INLINE Bytes bf16_bytes(u8v mantissas, u8v exponents, u8v signs);

/* Unsigned. Sums and differences saturate. */
ALWAYS_INLINE u8v min8(u8v a, u8v b);
ALWAYS_INLINE u8v max8(u8v a, u8v b);
ALWAYS_INLINE u8v add8(u8v a, u8v b);
ALWAYS_INLINE u8v subtract8(u8v a, u8v b);
ALWAYS_INLINE u8v average8(u8v a, u8v b); /* rounded up */
ALWAYS_INLINE u16v add16(u16v a, u16v b);
ALWAYS_INLINE u16v max_unsigned16(u16v a, u16v b);
ALWAYS_INLINE u8v decrement_if_less(u8v v, u8v a, u8v b);
ALWAYS_INLINE bool any_less8(u8v a, u8v b);
ALWAYS_INLINE u16v multiply_high(u16v a, u16v b);

ALWAYS_INLINE unsigned largest_lane(u16v v);

/* A bit for each lane of a comparison's result. */
ALWAYS_INLINE unsigned lane_mask(i32v v);

/* Adds to each 32-bit lane the squares of its two signed halves. */
ALWAYS_INLINE u32v add_squares(u32v sums, u16v v);

/* Replaces the table in each 128 bits from `first_lane` on. */
ALWAYS_INLINE u8v insert_table(u8v tables, const uint8_t table[16], unsigned first_lane);

/* One level, from 0 to 2, of a tree that takes 8 steps to the unsigned maxima of each 128 bits. */
ALWAYS_INLINE u16v merge_maxima(u16v a, u16v b, unsigned level);
/* Between the order of its root, where step s has lane s of each 128 bits, and the elements'. */
ALWAYS_INLINE u16v from_tree_order(u16v v);
ALWAYS_INLINE u16v to_tree_order(u16v v);

/* Packs the 4-bit codes of two steps, in pack_bytes()'s order, and each four 6-bit codes into their
 * 32-bit lane. */
ALWAYS_INLINE u16v nibble_weights(bool high_first);
ALWAYS_INLINE u8v join_nibbles(u8v first, u8v second, u16v weights);
ALWAYS_INLINE u32v join_sixes(u8v codes);

/* Bytes shifted as 16-bit lanes, for ISAs with no other shift. No bit may leave a byte. */
ALWAYS_INLINE u8v shift_up8(u8v v, unsigned count) { return (u8v)((u16v)v << count); }

ALWAYS_INLINE u16v lane_numbers16(void) { return (u16v)(lane_numbers() * 0x20002 + 0x10000); }
ALWAYS_INLINE u8v byte_numbers(void) { return (u8v)(lane_numbers() * 0x04040404 + 0x03020100); }

/* For shuffle_bytes() to fill each 128 bits with their lane i. x86 ignores the bit that differs
 * between them, which keeps GCC from building the index anew at each use. */
ALWAYS_INLINE u8v word_index(unsigned i) {
    return (u8v)splat16(i * 0x202 + 0x100) | (byte_numbers() & 16);
}

/* For a vector that was packed twice, and so is out of order in pieces of four bytes. */
ALWAYS_INLINE u8v quads_in_order(u8v v) {
    const u32v order = lane_numbers() % LANES128 * 4 + lane_numbers() / LANES128;
    return LANES128 == 1 ? v : (u8v)permute32((u32v)v, order);
}

/* LANES16 elements from i on. */
ALWAYS_INLINE Pair load_as_f32(const uint8_t *src, size_t i, mxcvt_type wide) {
    return wide == MXCVT_BF16 ? (Pair){load_bf16(src + 2 * i), load_bf16(src + 2 * (i + LANES32))}
                              : load_wide(src, i, wide);
}

/* The factors of LANES16 elements from `first + i` on, where `first` starts a pass. Blocks are
 * columns, or have LANES32 elements or more. */
ALWAYS_INLINE Pair load_step_factors(const float *factors, size_t first, size_t i,
                                     unsigned block_shift) {
    factors += first >> block_shift;
    if (block_shift == 0)
        return (Pair){load(factors + i), load(factors + i + LANES32)};
    return (Pair){splat32(bits_of(factors[i >> block_shift])),
                  splat32(bits_of(factors[(i + LANES32) >> block_shift]))};
}

/* table[i] in each 16-bit lane, for i below 8. */
ALWAYS_INLINE u16v lookup_words(const uint16_t table[8], u16v i) {
    return (u16v)shuffle_bytes(load_table((const uint8_t *)table), (u8v)(i * 0x202 + 0x100));
}

ALWAYS_INLINE void write_vectors(uint8_t *dst, size_t offset, Pair v, bool stream) {
    if (stream) {
        store_streaming(dst + offset, v.first);
        store_streaming(dst + offset + VECTOR_BYTES, v.second);
        return;
    }
    if (offset % CACHE_LINE == 0)
        prefetch(dst + offset, WRITE_AHEAD, 2 * (size_t)VECTOR_BYTES);
    store(dst + offset, v.first);
    store(dst + offset + VECTOR_BYTES, v.second);
}

#endif
