/* What this CPU is and can run. */
#ifndef MXCVT_CPU_H
#define MXCVT_CPU_H

#include "common.h"

typedef struct Cpu {
    unsigned isas;          /* bit i: tier i can run, if it was built */
    bool prefers_streaming; /* for outputs that overflow the cache */
    char name[49];
} Cpu;

void mxcvt_detect_cpu(Cpu *cpu);

/* The x86 tiers that these CPUID words and XCR0 allow, as in Cpu.isas. */
unsigned mxcvt_x86_isas(uint32_t leaf1_ecx, uint32_t leaf7_ebx, uint32_t xcr0);

/* Streaming stores become visible to other threads only after this. */
static inline void end_streaming(void) {
#ifdef __x86_64__
    __asm__ volatile("sfence" ::: "memory");
#endif
}

#endif
