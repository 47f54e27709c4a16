/* The primitives of shortcut/bytes.h that Ice Lake does in one instruction. */
#ifndef MXCVT_AVX512_ICL_PRIMITIVES_H
#define MXCVT_AVX512_ICL_PRIMITIVES_H

#define HAS_BYTE_PERMUTES
#include "fast_primitives.h"

/* A table of 128 bytes. An index's top bit is ignored. */
typedef struct LongTable {
    u8v first, second;
} LongTable;

ALWAYS_INLINE LongTable load_long_table(const uint8_t table[128]) {
    return (LongTable){(u8v)load(table), (u8v)load(table + 64)};
}

ALWAYS_INLINE u8v lookup_long(LongTable table, u8v index) {
    return (u8v)_mm512_permutex2var_epi8(M(table.first), M(index), M(table.second));
}

ALWAYS_INLINE Bytes split_bytes(Words halves) {
    const u8v i = byte_numbers(), low = i / 16 * 16 + i % 8 * 2 + i / 8 % 2 * 64;
    const LongTable both = {(u8v)halves.front, (u8v)halves.back};
    return (Bytes){lookup_long(both, low), lookup_long(both, low + 1)};
}

ALWAYS_INLINE u32v add_squares(u32v sums, u16v v) {
    return (u32v)_mm512_dpwssd_epi32(M(sums), M(v), M(v));
}

#endif
