/* What the kernels need to know about each number type. */
#ifndef MXCVT_CORE_TYPES_H
#define MXCVT_CORE_TYPES_H

#include "common.h"

typedef enum Specials {
    FINITE_ONLY,
    NAN_ON_TOP,     /* the code past the largest is NaN */
    INF_AND_NAN,    /* the code past the largest is Inf, and those above it NaN */
    NAN_FOR_MINUS_0 /* FNUZ; the code past the largest is that one */
} Specials;

typedef struct TypeInfo {
    const char *name;
    unsigned bits, mantissa_bits;
    int bias;
    Specials specials;
    uint32_t max_code, nan_code; /* without a sign; nan_code is what a NaN is written as */
    float max;
    bool twos_complement;
} TypeInfo;

enum { TYPE_COUNT = MXCVT_F64 + 1, WIDE_TYPE_COUNT = 3 };

extern const TypeInfo mxcvt_types[TYPE_COUNT];

static inline bool is_wide(mxcvt_type type) { return type >= MXCVT_F32 && type <= MXCVT_BF16; }

/* What can be quantized. */
static inline bool is_source(mxcvt_type type) { return is_wide(type) || type == MXCVT_F64; }

/* Kernels take no f64. It is staged for them, as f32. */
static inline mxcvt_type as_staged(mxcvt_type type) { return type == MXCVT_F64 ? MXCVT_F32 : type; }

static inline bool is_element(mxcvt_type type) {
    return type > MXCVT_BF16 && (unsigned)type < TYPE_COUNT && type != MXCVT_E8M0 &&
           type != MXCVT_F64;
}

static inline bool is_float_element(mxcvt_type type) {
    return is_element(type) && !mxcvt_types[type].twos_complement;
}

static inline bool is_fp8(mxcvt_type type) {
    return is_float_element(type) && mxcvt_types[type].bits == 8;
}

/* A constant when `wide` is one. */
static inline size_t wide_size(mxcvt_type wide) { return wide == MXCVT_F32 ? 4 : 2; }

static inline size_t source_bytes(mxcvt_type source) { return mxcvt_types[source].bits / 8; }

static inline int max_exponent(const TypeInfo *type) {
    return (int)(bits_of(type->max) >> 23) - 127;
}

static inline uint32_t min_normal_bits(const TypeInfo *type) {
    return (uint32_t)(128 - type->bias) << 23;
}

/* What overflow is written as. */
static inline uint32_t overflow_code(const TypeInfo *type, bool saturate) {
    return type->max_code + (!saturate && type->specials != FINITE_ONLY);
}

#endif
