#include "cpu.h"

enum {
    LEAF1_OSXSAVE = 1 << 27,
    LEAF1_FOR_AVX2 = LEAF1_OSXSAVE | 1 << 28 /* AVX */ | 1 << 29 /* F16C */,
    LEAF7_FOR_AVX2 = 1 << 5 /* AVX2 */ | 1 << 8 /* BMI2 */,
    LEAF7_GFNI = 1 << 8, /* in ECX; it marks Intel's cores from Ice Lake on */
    LEAF7_FOR_ICL = LEAF7_GFNI | 1 << 1 /* VBMI */ | 1 << 6 /* VBMI2 */ | 1 << 11 /* VNNI */,
    XCR0_YMM = 0x06,
    XCR0_ZMM = 0xe0,
};
#define LEAF7_FOR_AVX512                                                                           \
    (1U << 16 /* F */ | 1U << 17 /* DQ */ | 1U << 30 /* BW */ | 1U << 31 /* VL */)

static bool has_all(uint32_t word, uint32_t bits) { return (word & bits) == bits; }

/* CPUID alone is not enough: XCR0 says which registers the operating system saves. */
unsigned mxcvt_x86_features(uint32_t leaf1_ecx, uint32_t leaf7_ebx, uint32_t leaf7_ecx,
                            uint32_t xcr0) {
    const bool avx2 = has_all(leaf1_ecx, LEAF1_FOR_AVX2) && has_all(leaf7_ebx, LEAF7_FOR_AVX2) &&
                      has_all(xcr0, XCR0_YMM);
    const bool avx512 = avx2 && has_all(leaf7_ebx, LEAF7_FOR_AVX512) && has_all(xcr0, XCR0_ZMM);
    const bool icl = avx512 && has_all(leaf7_ecx, LEAF7_FOR_ICL);
    return (avx2 ? CPU_AVX2 : 0) | (avx512 ? CPU_AVX512 : 0) | (icl ? CPU_AVX512ICL : 0);
}

#ifdef __x86_64__

#ifdef HAVE_LIBCPUID
#include <libcpuid.h>
#else
#include <cpuid.h>
#endif

typedef struct Leaf {
    uint32_t eax, ebx, ecx, edx;
} Leaf;

/* Raw leaves only: libcpuid 0.6's own feature flags miss AVX-512 on AMD. */
static Leaf read_leaf(uint32_t number) {
    uint32_t r[4] = {number};
#ifdef HAVE_LIBCPUID
    cpu_exec_cpuid_ext(r);
#else
    __cpuid_count(number, 0, r[0], r[1], r[2], r[3]);
#endif
    return (Leaf){r[0], r[1], r[2], r[3]};
}

static uint32_t read_xcr0(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static void read_name(char name[49]) {
    const uint32_t first = 0x80000002;
    char padded[49] = "x86-64";
    if (read_leaf(0x80000000).eax >= first + 2) {
        const Leaf brand[] = {read_leaf(first), read_leaf(first + 1), read_leaf(first + 2)};
        memcpy(padded, brand, sizeof brand);
    }
    const char *start = padded + strspn(padded, " ");
    size_t length = strlen(start);
    while (length > 0 && start[length - 1] == ' ')
        length--;
    memcpy(name, start, length);
    name[length] = '\0';
}

void mxcvt_detect_cpu(Cpu *cpu) {
    const Leaf vendor = read_leaf(0);
    const uint32_t leaf1_ecx = read_leaf(1).ecx;
    const Leaf leaf7 = vendor.eax >= 7 ? read_leaf(7) : (Leaf){0};
    const uint32_t xcr0 = leaf1_ecx & LEAF1_OSXSAVE ? read_xcr0() : 0;
    *cpu = (Cpu){
        .features = mxcvt_x86_features(leaf1_ecx, leaf7.ebx, leaf7.ecx, xcr0),
        /* Streaming wins on Zen 4 and Ice Lake, and loses to prefetched stores on Skylake. */
        .prefers_streaming = memcmp(&vendor.ebx, "Auth", 4) == 0 || leaf7.ecx & LEAF7_GFNI,
    };
    read_name(cpu->name);
}

#elif defined __aarch64__

void mxcvt_detect_cpu(Cpu *cpu) { *cpu = (Cpu){.name = "AArch64"}; }

#else

void mxcvt_detect_cpu(Cpu *cpu) { *cpu = (Cpu){.name = "unknown CPU"}; }

#endif
