/* Ice Lake's lookups in tables of 128 bytes. */
#ifndef MXCVT_AVX512_ICL_PRIMITIVES_H
#define MXCVT_AVX512_ICL_PRIMITIVES_H

#include "primitives.h"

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

#endif
