#include "hostile.h"

#include <math.h>

#include "machine.h"
#include "oracle.h"

enum { GUARD = 64 << 10, ARENA = 4 << 20, CANARY = 128, CANARY_BYTE = 0xa5 };

static struct Arena {
    uint8_t *start;
    size_t offset, size;
} arenas[3];

static size_t canary_before(const struct Arena *a) {
    return a->offset < CANARY ? a->offset : CANARY;
}
static size_t canary_after(const struct Arena *a) {
    return a->offset + a->size == ARENA ? 0 : CANARY;
}

void *guarded_copy(int arena, const void *bytes, size_t size) {
    struct Arena *a = &arenas[arena];
    if (!a->start)
        a->start = mostly_forbidden(ARENA + 2 * GUARD, GUARD, GUARD + ARENA) + GUARD;
    assert_in_range(size, 0, ARENA - 2 * CANARY);
    const size_t offsets[] = {0, ARENA - size, ARENA - size, 1 + random_below(63)};
    a->offset = offsets[random_below(COUNT_OF(offsets))];
    a->size = size;
    memset(a->start + a->offset - canary_before(a), CANARY_BYTE,
           canary_before(a) + size + canary_after(a));
    return memcpy(a->start + a->offset, bytes, size);
}

void assert_canaries(void) {
    uint8_t intact[CANARY];
    memset(intact, CANARY_BYTE, sizeof intact);
    for (const struct Arena *a = arenas; a < arenas + COUNT_OF(arenas) && a->start; a++) {
        assert_memory_equal(a->start + a->offset - canary_before(a), intact, canary_before(a));
        assert_memory_equal(a->start + a->offset + a->size, intact, canary_after(a));
    }
}

#ifdef __x86_64__
/* The default; flush-to-zero and denormals-are-zero with each rounding; all exceptions trapping. */
static const uint64_t fp_modes[] = {0x1f80, 0x9fc0, 0xbfc0, 0xdfc0, 0xffc0, 0x0000};
static void set_fp_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
static uint64_t get_fp_mode(void) { return __builtin_ia32_stmxcsr(); }
#else
/* The default; flush-to-zero with each rounding; default NaN and the alternative half format. */
static const uint64_t fp_modes[] = {0, 0x1000000, 0x1400000, 0x1800000, 0x1c00000, 0x6000000};
static void set_fp_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0\n\tmsr fpsr, xzr" : : "r"(mode));
}
static uint64_t get_fp_mode(void) {
    uint64_t control, status;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(control), "=r"(status));
    return control | status << 32;
}
#endif

static uint64_t entered_mode;

void enter_hostile_fp_mode(void) {
    entered_mode = fp_modes[random_below(COUNT_OF(fp_modes))];
    set_fp_mode(entered_mode);
}

void leave_hostile_fp_mode(void) {
    const uint64_t mode = get_fp_mode();
    set_fp_mode(fp_modes[0]);
    assert_int_equal(mode, entered_mode);
}

void fill_random(void *array, size_t size) {
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)array)[i] = (uint8_t)(random_bits() >> 32);
}

typedef enum Kind { WEIGHTS, TIES, SPARSE, SPECIALS, EXTREME, ANY_BITS, KIND_COUNT } Kind;

/* An element's value, or the midpoint above it. */
static double near_grid(mxcvt_type element) {
    const uint32_t code = (uint32_t)random_below(oracle_nearest(element, INFINITY));
    const double step = oracle_value(element, code + 1) - oracle_value(element, code);
    return oracle_value(element, code) + step * (double)random_below(4) / 2;
}

/* Awkward f32, or their neighbours, or a place between two of them; seldom, anything at all. */
static void fill_awkward_f64(double *array, size_t count, mxcvt_type element) {
    static const uint64_t steps[] = {0, 1, UINT64_MAX, 1 << 28, (1 << 28) + 1, (1 << 28) - 1};
    const bool wild = random_below(8) == 0;
    fill_awkward(array, MXCVT_F32, count, element);
    for (size_t i = count; i-- > 0;) {
        const double value = oracle_entry(array, i, MXCVT_F32);
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        if (isfinite(value) && value != 0)
            bits += random_below(4) ? steps[random_below(COUNT_OF(steps))] : random_bits() >> 35;
        if (wild && random_below(50) == 0)
            bits = random_bits() >> random_below(2) * 20;
        memcpy(array + i, &bits, sizeof bits);
    }
}

void fill_awkward(void *array, mxcvt_type wide, size_t count, mxcvt_type element) {
    if (wide == MXCVT_F64) {
        fill_awkward_f64(array, count, element);
        return;
    }
    static const double specials[] = {0, INFINITY, NAN, 1e-45, 0x1p-127, 0x1p-24, 65504, 3.4e38};
    const unsigned bits = oracle_bits(wide);
    const int reach = wide == MXCVT_F16 ? 14 : 126;
    const Kind kind = (Kind)random_below(KIND_COUNT);
    int exponent = random_below(2) ? 0 : (int)random_below(16) - 12;
    if (kind == EXTREME)
        exponent =
            random_below(3) ? (int)random_below(50) - reach - 20 : reach - (int)random_below(30);

    for (size_t i = 0; i < count; i++) {
        double value = ldexp(kind == TIES ? near_grid(element) : fabsf(random_normal()), exponent);
        if (kind == SPARSE && (i / 64 % 3 != 0 || random_below(2)))
            value = 0;
        if (kind == SPECIALS && random_below(100) == 0)
            value = specials[random_below(COUNT_OF(specials))];
        uint32_t code =
            isinf(value) ? oracle_code(wide, value, 0, 0, 0) : oracle_nearest(wide, value);
        if (kind == TIES && code > 0)
            code += (uint32_t)random_below(3) - 1;
        code |= (uint32_t)random_below(2) << (bits - 1);
        put_code(array, i, bits,
                 kind == ANY_BITS ? (uint32_t)(random_bits() >> (64 - bits)) : code);
    }
}
