/* Sets the default floating-point mode and restores the caller's: rounding to nearest, subnormals
 * kept, exceptions masked. Other libraries switch on flush-to-zero for the whole process. */
#ifndef MXCVT_SYSTEM_FP_MODE_H
#define MXCVT_SYSTEM_FP_MODE_H

#include <stdint.h>

#ifdef __x86_64__
#include <xmmintrin.h>

typedef unsigned FpMode;
enum { MXCSR_DEFAULT = 0x1f80, MXCSR_FLAGS = 0x3f };

/* Writing MXCSR is slow, and seldom needed. */
static inline FpMode enter_fp_mode(void) {
    const FpMode saved = _mm_getcsr();
    if ((saved & ~MXCSR_FLAGS) != MXCSR_DEFAULT)
        _mm_setcsr(MXCSR_DEFAULT);
    return saved;
}

static inline void leave_fp_mode(FpMode saved) {
    if (_mm_getcsr() != saved)
        _mm_setcsr(saved);
}

#elif defined __aarch64__

typedef struct FpMode {
    uint64_t control, status;
} FpMode;

static inline FpMode enter_fp_mode(void) {
    FpMode saved;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(saved.control), "=r"(saved.status));
    if (saved.control != 0)
        __asm__ volatile("msr fpcr, xzr");
    return saved;
}

static inline void leave_fp_mode(FpMode saved) {
    if (saved.control != 0)
        __asm__ volatile("msr fpcr, %0" : : "r"(saved.control));
    __asm__ volatile("msr fpsr, %0" : : "r"(saved.status));
}

#else
#include <fenv.h>

typedef fenv_t FpMode;

static inline FpMode enter_fp_mode(void) {
    FpMode saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void leave_fp_mode(FpMode saved) { fesetenv(&saved); }

#endif

/* The statement should only call another file, so that no arithmetic can be moved out of it. */
#define IN_DEFAULT_FP_MODE(statement)                                                              \
    do {                                                                                           \
        const FpMode saved = enter_fp_mode();                                                      \
        statement;                                                                                 \
        leave_fp_mode(saved);                                                                      \
    } while (0)

#endif
