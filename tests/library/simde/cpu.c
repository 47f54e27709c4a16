/* Takes the place of the library's own file: over SIMDe, every CPU has every x86 feature. */
#define mxcvt_detect_cpu detect_real_cpu
#include "system/cpu.c" // NOLINT(bugprone-suspicious-include)
#undef mxcvt_detect_cpu

void mxcvt_detect_cpu(Cpu *cpu);

void mxcvt_detect_cpu(Cpu *cpu) {
    detect_real_cpu(cpu);
    cpu->features = CPU_AVX2 | CPU_AVX512 | CPU_AVX512ICL;
    cpu->prefers_streaming = true;
}
