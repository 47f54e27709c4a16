#include "limit.h"

#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

enum { LINE = 64, STEP = 256, AHEAD = 2048, FAR_AHEAD = 8192 };
typedef long long Line __attribute__((vector_size(LINE), aligned(16), may_alias));

static inline __attribute__((always_inline)) void store(Line *dst, const Line *value, bool stream) {
#ifdef __x86_64__
    if (stream) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            _mm_stream_si128((__m128i *)dst + i, (__m128i){(*value)[0], (*value)[1]});
        return;
    }
#endif
    (void)stream;
    __builtin_prefetch((char *)dst + AHEAD);
    *dst = *value;
}

static inline __attribute__((always_inline)) void
move_lines(Line *dst, unsigned written, const Line *src, unsigned read, size_t steps, bool stream) {
    Line total = {0};
    for (size_t step = 0; step < steps; step++) {
        Line sum = {0};
#pragma GCC unroll 16
        for (unsigned i = 0; i < read; i++, src++) {
            __builtin_prefetch((const char *)src + FAR_AHEAD, 0, 2);
            __builtin_prefetch((const char *)src + AHEAD);
            sum ^= *src;
        }
#pragma GCC unroll 16
        for (unsigned i = 0; i < written; i++)
            store(dst++, &sum, stream);
        total ^= sum;
    }
    __asm__ volatile("" : : "r"(&total) : "memory");
}

/* The wide side's lines are a constant, so that its loop unrolls. */
WIDEST_VECTORS static void move_widest(void *dst, unsigned written, const void *src, unsigned read,
                                       size_t steps, bool stream) {
    if (read == 16)
        move_lines(dst, written, src, 16, steps, stream);
    else if (read == 8)
        move_lines(dst, written, src, 8, steps, stream);
    else if (written == 16)
        move_lines(dst, 16, src, read, steps, stream);
    else
        move_lines(dst, 8, src, read, steps, stream);
}

void move_bytes(void *dst, unsigned dst_bits, const void *src, unsigned src_bits, size_t count,
                bool stream) {
    move_widest(dst, dst_bits * STEP / 8 / LINE, src, src_bits * STEP / 8 / LINE, count / STEP,
                stream);
}
