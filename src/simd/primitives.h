/* Vector types, and the contract of the primitives that each ISA defines on them.
 *
 * Every template in simd/ has these as its parameters: a tier defines VECTOR_BYTES and the
 * primitives, and then includes it. Whatever C's operators can do, a template does with them, on
 * GCC's and Clang's vector types. A cast between two of these keeps the bits.
 */
#ifndef MXCVT_SIMD_PRIMITIVES_H
#define MXCVT_SIMD_PRIMITIVES_H

#include "core/kernels.h"

#if VECTOR_BYTES != 16 && VECTOR_BYTES != 32 && VECTOR_BYTES != 64
#error "VECTOR_BYTES must be 16, 32 or 64"
#endif

typedef uint8_t u8v __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t i8v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t u16v __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t i16v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t u32v __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t i32v __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t u64v __attribute__((vector_size(VECTOR_BYTES)));
typedef float f32v __attribute__((vector_size(VECTOR_BYTES)));
typedef double f64v __attribute__((vector_size(VECTOR_BYTES)));

#define LANES16 ((size_t)VECTOR_BYTES / 2)
#define LANES32 ((size_t)VECTOR_BYTES / 4)

/* As many 32-bit lanes as a vector has 16-bit ones. */
typedef struct Pair {
    u32v first, second;
} Pair;

ALWAYS_INLINE u16v min_unsigned16(u16v a, u16v b);
ALWAYS_INLINE u16v subtract16(u16v a, u16v b); /* unsigned, and it saturates */
/* The other comparisons are signed: they are made on magnitudes and exponents. */
ALWAYS_INLINE u16v min16(u16v a, u16v b);
ALWAYS_INLINE u16v max16(u16v a, u16v b);
ALWAYS_INLINE u32v min32(u32v a, u32v b);
ALWAYS_INLINE u32v max32(u32v a, u32v b);
ALWAYS_INLINE u16v if_greater16(u16v a, u16v b, u16v then, u16v otherwise);
ALWAYS_INLINE u32v if_greater32(u32v a, u32v b, u32v then, u32v otherwise);
ALWAYS_INLINE u16v unless_zero(u16v magnitudes, u16v v); /* and else zero */
ALWAYS_INLINE bool any_bit(u32v v);

/* v << count for counts up to 7. A negative count gives at most v / 2. */
ALWAYS_INLINE u16v shift_left16(u16v v, u16v count);
/* v / 256 to nearest even, for v up to 0x8000. */
ALWAYS_INLINE u16v round_to_high_byte(u16v v);
/* In each 128 bits, table[index] for an index below 16, and zero for one of 128 or more. */
ALWAYS_INLINE u8v load_table(const uint8_t table[16]);
ALWAYS_INLINE u8v shuffle_bytes(u8v table, u8v index);

/* v[index], for indices below LANES32. */
ALWAYS_INLINE u32v permute32(u32v v, u32v index);
ALWAYS_INLINE u32v even_lanes(Pair pair);
ALWAYS_INLINE u32v odd_lanes(Pair pair);
/* Both, for a pass of a transposition that has `passes_left`, this one included; or 0 if it has
 * under three in all. The lanes need be in order only after the last. */
ALWAYS_INLINE Pair deal_lanes(Pair pair, unsigned passes_left);
ALWAYS_INLINE u16v low_halves(Pair pair);
ALWAYS_INLINE u16v high_halves(Pair pair);
ALWAYS_INLINE Pair as_high_halves(u16v v);
/* Likewise, but taking lanes from the two vectors in turn. */
ALWAYS_INLINE u16v interleave_low_halves(Pair pair);
ALWAYS_INLINE u16v interleave_high_halves(Pair pair);

/* Two vectors' lanes as bytes, in an order that in_order() undoes. pack_bytes takes lanes below
 * 256; pack_signs keeps only each lane's top bit. */
ALWAYS_INLINE u8v pack_bytes(u16v a, u16v b);
ALWAYS_INLINE u8v pack_signs(u16v a, u16v b);
ALWAYS_INLINE u8v in_order(u8v bytes);

/* A vector of more than 32 bytes takes its second 32 from `pitch` further on. */
ALWAYS_INLINE u32v load_32s(const uint8_t *src, size_t pitch);

ALWAYS_INLINE u32v load_f16(const uint8_t *src); /* as f32 */
ALWAYS_INLINE u16v round_to_f16(Pair pair);      /* to nearest even; F32_NAN gives 7E00 */

/* Between LANES32 of f64 and of f32, to nearest even. */
ALWAYS_INLINE u32v round_to_f32(Pair f64);
ALWAYS_INLINE Pair as_f64(u32v f32);

/* LANES16 codes of 8, 4 or 6 bits. Lane i gets the byte that holds code i, in its low half; for 6
 * bits, the two bytes from byte 3 * (i / 4) + (i % 4) / 2 on. */
ALWAYS_INLINE u16v load_8bit(const uint8_t *src);
ALWAYS_INLINE u16v load_4bit(const uint8_t *src);
ALWAYS_INLINE u16v load_6bit(const uint8_t *src);
ALWAYS_INLINE void store_low_bytes(uint8_t *dst, u16v v); /* of lanes below 256 */
ALWAYS_INLINE void store_low_3_bytes(uint8_t *dst, u32v v);

/* A store that bypasses the cache, to a multiple of 16. */
ALWAYS_INLINE void store_streaming(uint8_t *dst, u32v v);

#endif
