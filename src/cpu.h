/* What this CPU is and can run. */
#ifndef MXCVT_CPU_H
#define MXCVT_CPU_H

#include "common.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

/* Each stands for the extensions that mxcvt.h lists for the tier of that name. */
enum { CPU_AVX2 = 1 << 0, CPU_AVX512 = 1 << 1, CPU_AVX512ICL = 1 << 2 };

typedef struct Cpu {
    unsigned features;
    bool prefers_streaming; /* for outputs that overflow the cache */
    char name[49];
} Cpu;

void mxcvt_detect_cpu(Cpu *cpu);

/* The features that these CPUID words and XCR0 allow. */
unsigned mxcvt_x86_features(uint32_t leaf1_ecx, uint32_t leaf7_ebx, uint32_t leaf7_ecx,
                            uint32_t xcr0);

static inline void stream_line(uint8_t *dst, const uint8_t *src) {
#ifdef __x86_64__
    for (size_t i = 0; i < CACHE_LINE; i += sizeof(__m128i))
        _mm_stream_si128((void *)(dst + i), _mm_loadu_si128((const void *)(src + i)));
#else
    memcpy(dst, src, CACHE_LINE);
#endif
}

/* Streaming stores become visible to other threads only after this. */
static inline void end_streaming(void) {
#ifdef __x86_64__
    __asm__ volatile("sfence" ::: "memory");
#endif
}

#endif
