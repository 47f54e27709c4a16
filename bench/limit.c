/* Compiled once for each width of vector, which is VECTOR_BYTES. */
#include "limit.h"

#include "core/tier.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

typedef long long Vector __attribute__((vector_size(VECTOR_BYTES), may_alias));
enum { NEAR = 2048, FAR = 8192 }; /* bytes */

ALWAYS_INLINE void stream(Vector *dst, Vector value) {
#if VECTOR_BYTES == 64
    _mm512_stream_si512(dst, value);
#elif VECTOR_BYTES == 32
    _mm256_stream_si256(dst, value);
#elif defined __x86_64__
    _mm_stream_si128(dst, value);
#else
    *dst = value;
#endif
}

ALWAYS_INLINE void look_ahead(const Vector *at, unsigned i, unsigned mode) {
    if (i * VECTOR_BYTES % CACHE_LINE == 0 && mode & PREFETCH_NEAR)
        __builtin_prefetch(address_ahead((const uint8_t *)at, NEAR));
    if (i * VECTOR_BYTES % CACHE_LINE == 0 && mode & PREFETCH_FAR)
        __builtin_prefetch(address_ahead((const uint8_t *)at, FAR), 0, 2);
}

/* A pass takes 8 elements for each byte of a vector, and so a vector for each of their bits. */
ALWAYS_INLINE void move(Vector *dst, unsigned dst_bits, const Vector *src, unsigned src_bits,
                        size_t count, unsigned mode) {
    Vector total = {0};
    for (size_t pass = 0; pass < count / 8 / VECTOR_BYTES; pass++) {
        Vector sum = {0};
        UNROLL
        for (unsigned i = 0; i < src_bits; i++, src++) {
            look_ahead(src, i, mode);
            sum ^= *src;
        }
        UNROLL
        for (unsigned i = 0; i < dst_bits; i++, dst++) {
            if (mode & STREAM) {
                stream(dst, sum);
            } else {
                look_ahead(dst, i, mode);
                *dst = sum;
            }
        }
        total ^= sum;
    }
#ifdef __x86_64__
    _mm_sfence();
#endif
    volatile Vector used = total;
    (void)used;
}

/* Every loop has its sizes and its mode as constants. */
#define TRY_MODE(written, read, m)                                                                 \
    if (dst_bits == (written) && src_bits == (read) && mode == (m))                                \
        move(dst, written, src, read, count, m);
#define TRY_4(w, r, m)                                                                             \
    TRY_MODE(w, r, m) TRY_MODE(w, r, (m) + 1) TRY_MODE(w, r, (m) + 2) TRY_MODE(w, r, (m) + 3)
#define TRY_SIZES(w, r) TRY_4(w, r, 0) TRY_4(w, r, 4)
#define TRY_BOTH_WAYS(wide, narrow) TRY_SIZES(wide, narrow) TRY_SIZES(narrow, wide)
#define TRY_WIDE(b) TRY_SIZES(0, b) TRY_BOTH_WAYS(b, 4) TRY_BOTH_WAYS(b, 6) TRY_BOTH_WAYS(b, 8)

void EXPAND_AND_PASTE(move_bytes, VECTOR_BYTES)(void *dst, unsigned dst_bits, const void *src,
                                                unsigned src_bits, size_t count, unsigned mode) {
    TRY_WIDE(16)
    TRY_WIDE(32)
}
