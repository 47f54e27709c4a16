/* Stands in for the compiler's header, so that the x86 tiers build and run on any CPU. SIMDe has
 * most of their intrinsics in portable C. Those that SIMDe 0.7.4 or 0.8.2 lacks are written here,
 * lane by lane. */
#ifndef SIMDE_IMMINTRIN_H
#define SIMDE_IMMINTRIN_H

#include <stdint.h>
#include <string.h>

#define SIMDE_NO_INLINE /* or each tier would take many minutes to compile */
#define SIMDE_NO_NATIVE /* so that every host runs the same code */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>
#include <simde/x86/gfni.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
#define __mmask16 uint16_t
#define __mmask32 uint32_t
#define __mmask64 uint64_t

/* SIMDe 0.7.4 gives this name the wrong number of arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

typedef union Lanes {
    __m512i integers;
    __m512 floats;
    __m512d doubles;
    __m256i integer_halves[2];
    __m256 float_halves[2];
    __m128i quarters[4];
    uint8_t u8[64];
    int16_t i16[32];
    uint16_t u16[32];
    int32_t i32[16];
    uint64_t u64[8];
    float f32[16];
    double f64[8];
} Lanes;

#define SHIM static inline
#define FOR_LANES(count) for (unsigned i = 0; i < (count); i++)

/* SIMDe 0.7.4 takes one zero word for a zero vector. */
#undef _mm256_testz_si256
SHIM int _mm256_testz_si256(__m256i a, __m256i b) {
    const Lanes both = {.integer_halves = {_mm256_and_si256(a, b)}};
    return !(both.u64[0] | both.u64[1] | both.u64[2] | both.u64[3]);
}

/* And it keeps a lane whose sign is zero. */
#undef _mm256_sign_epi16
SHIM __m256i _mm256_sign_epi16(__m256i a, __m256i signs) {
    Lanes x = {.integer_halves = {a, signs}};
    FOR_LANES (16)
        x.i16[i] = (int16_t)(x.i16[i] * ((x.i16[16 + i] > 0) - (x.i16[16 + i] < 0)));
    return x.integer_halves[0];
}

#undef _mm512_cmpgt_epi16_mask
SHIM uint32_t _mm512_cmpgt_epi16_mask(__m512i a, __m512i b) {
    const Lanes x = {a}, y = {b};
    uint32_t mask = 0;
    FOR_LANES (32)
        mask |= (uint32_t)(x.i16[i] > y.i16[i]) << i;
    return mask;
}

SHIM uint32_t _mm512_testn_epi16_mask(__m512i a, __m512i b) {
    const Lanes x = {a}, y = {b};
    uint32_t mask = 0;
    FOR_LANES (32)
        mask |= (uint32_t)!(x.u16[i] & y.u16[i]) << i;
    return mask;
}

SHIM __m512i _mm512_mask_sub_epi16(__m512i kept, uint32_t mask, __m512i a, __m512i b) {
    return _mm512_mask_mov_epi16(kept, mask, _mm512_sub_epi16(a, b));
}

SHIM __m512i _mm512_mulhi_epu16(__m512i a, __m512i b) {
    Lanes x = {a}, y = {b};
    FOR_LANES (32)
        x.u16[i] = (uint16_t)((uint32_t)x.u16[i] * y.u16[i] >> 16);
    return x.integers;
}

SHIM __m512i _mm512_cvtepu8_epi16(__m256i a) {
    Lanes x = {.integer_halves = {a}}, y;
    FOR_LANES (32)
        y.u16[i] = x.u8[i];
    return y.integers;
}

#undef _mm512_cvtepu16_epi32
SHIM __m512i _mm512_cvtepu16_epi32(__m256i a) {
    Lanes x = {.integer_halves = {a}}, y;
    FOR_LANES (16)
        y.i32[i] = x.u16[i];
    return y.integers;
}

/* A CPU gives the least integer for NaN and for what is out of range. SIMDe leaves that undefined.
 */
#undef _mm512_cvtps_epi32
SHIM __m512i _mm512_cvtps_epi32(__m512 a) {
    Lanes x = {.floats = a}, y;
    FOR_LANES (16)
        y.i32[i] =
            __builtin_fabsf(x.f32[i]) < 0x1p31F ? (int32_t)__builtin_rintf(x.f32[i]) : INT32_MIN;
    return y.integers;
}

#undef _mm256_cvtps_epi32
SHIM __m256i _mm256_cvtps_epi32(__m256 a) {
    return (Lanes){_mm512_cvtps_epi32((Lanes){.float_halves = {a}}.floats)}.integer_halves[0];
}

SHIM __m256 _mm512_cvtpd_ps(__m512d a) {
    Lanes x = {.doubles = a}, y;
    FOR_LANES (8)
        y.f32[i] = (float)x.f64[i];
    return y.float_halves[0];
}

SHIM __m512d _mm512_cvtps_pd(__m256 a) {
    Lanes x = {.float_halves = {a}}, y;
    FOR_LANES (8)
        y.f64[i] = x.f32[i];
    return y.doubles;
}

#undef _mm512_extractf32x8_ps
SHIM __m256 _mm512_extractf32x8_ps(__m512 a, int half) {
    return (Lanes){.floats = a}.float_halves[half];
}

#undef _mm512_cvtph_ps
SHIM __m512 _mm512_cvtph_ps(__m256i a) {
    Lanes x = {.integer_halves = {a}}, y;
    FOR_LANES (2)
        y.float_halves[i] = _mm256_cvtph_ps(x.quarters[i]);
    return y.floats;
}

SHIM __m256i _mm512_maskz_cvtps_ph(uint16_t mask, __m512 a, int rounding) {
    Lanes x = {.floats = _mm512_maskz_mov_ps(mask, a)}, y;
    if (rounding != _MM_FROUND_TO_NEAREST_INT)
        __builtin_trap();
    FOR_LANES (2)
        y.quarters[i] = _mm256_cvtps_ph(x.float_halves[i], _MM_FROUND_TO_NEAREST_INT);
    return y.integer_halves[0];
}

SHIM __m256i _mm256_maskz_loadu_epi64(uint8_t mask, const void *src) {
    Lanes y = {.u64 = {0}};
    FOR_LANES (4) {
        if (mask >> i & 1)
            memcpy(&y.u64[i], (const uint8_t *)src + 8 * i, 8);
    }
    return y.integer_halves[0];
}

/* The real one faults on an unaligned address. */
SHIM void _mm512_stream_si512(void *dst, __m512i a) {
    if ((uintptr_t)dst % sizeof a != 0)
        __builtin_trap();
    memcpy(dst, &a, sizeof a);
}
// NOLINTEND(bugprone-reserved-identifier)

#endif
