/* The primitives that shortcuts need beyond those of vector/lanes.h.
 *
 * Shortcuts work on a byte for each element, in *steps* of VECTOR_BYTES elements. Byte shuffles do
 * not cross 128 bits, so each 128 bits hold a *unit*: 16 neighbours, which can have tables of their
 * own.
 */
#ifndef MXCVT_BYTES_H
#define MXCVT_BYTES_H

#include "vector/wide_tmpl.h"

enum { UNIT = 16, UNIT_SHIFT = 4, STEP_UNITS = VECTOR_BYTES / UNIT };

/* A step in 16-bit lanes: the first 8 elements of each unit, and the last 8. */
typedef struct Halves {
    u16v front, back;
} Halves;

/* A step's low bytes and its high bytes, in order. */
typedef struct Planes {
    u8v low, high;
} Planes;

ALWAYS_INLINE u8v splat8(unsigned value) { return (u8v){0} + (uint8_t)value; }

/* From the two vectors that hold a step in order, and back. */
ALWAYS_INLINE Halves split_units(u16v first, u16v second);
ALWAYS_INLINE Pair join_units(Halves halves);
ALWAYS_INLINE Planes planes_of(Halves halves);
ALWAYS_INLINE Halves halves_of(Planes planes);

/* Unsigned. Sums and differences saturate. */
ALWAYS_INLINE u8v min8(u8v a, u8v b);
ALWAYS_INLINE u8v max8(u8v a, u8v b);
ALWAYS_INLINE u8v add8(u8v a, u8v b);
ALWAYS_INLINE u8v subtract8(u8v a, u8v b);
ALWAYS_INLINE u16v subtract16(u16v a, u16v b);
ALWAYS_INLINE u16v max_unsigned16(u16v a, u16v b);
ALWAYS_INLINE u8v decrement_if_less(u8v v, u8v a, u8v b);
ALWAYS_INLINE bool any_less8(u8v a, u8v b);
ALWAYS_INLINE u16v multiply_high(u16v a, u16v b);

/* A bit for each lane of a comparison's result. */
ALWAYS_INLINE unsigned lane_mask(i32v v);

/* Adds to each 32-bit lane the squares of its two signed halves. */
ALWAYS_INLINE u32v add_squares(u32v sums, u16v v);

/* In each unit, table[index] for an index below 16, and zero for one of 128 or more. */
ALWAYS_INLINE u8v shuffle_units(u8v table, u8v index);
/* Replaces the table of each unit from `first_unit` on. */
ALWAYS_INLINE u8v insert_table(u8v tables, const uint8_t table[16], unsigned first_unit);

/* One level, from 0 to 2, of a tree that takes 8 steps to their units' unsigned maxima. */
ALWAYS_INLINE u16v merge_maxima(u16v a, u16v b, unsigned level);
ALWAYS_INLINE u16v maxima_in_order(u16v root);

/* Packs a step's 4-bit codes. */
ALWAYS_INLINE void store_nibbles(uint8_t *dst, u8v codes, bool high_first);

/* Bytes shifted as 16-bit lanes, for ISAs with no other shift. No bit may leave a byte. */
ALWAYS_INLINE u8v shift_up8(u8v v, unsigned count) { return (u8v)((u16v)v << count); }

ALWAYS_INLINE u8v unit_numbers(void) { return (u8v)((lane_numbers() >> 2) * 0x01010101); }

ALWAYS_INLINE u16v lane_numbers16(void) { return (u16v)(lane_numbers() * 0x20002 + 0x10000); }

#endif
