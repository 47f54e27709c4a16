/* What this CPU is and can run. */
#ifndef MXCVT_SYSTEM_CPU_H
#define MXCVT_SYSTEM_CPU_H

#include "core/common.h"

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

/* Streaming stores become visible to other threads only after this. */
static inline void end_streaming(void) {
#ifdef __x86_64__
    __asm__ volatile("sfence" ::: "memory");
#endif
}

#endif
