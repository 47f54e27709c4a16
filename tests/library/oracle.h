/* A slow second implementation of docs/numerics.md. It shares no code or table with the library,
 * and rounds by searching the list of a type's values. Arguments must be valid. */
#ifndef ORACLE_H
#define ORACLE_H

#include "support.h"

unsigned oracle_bits(mxcvt_type type);
double oracle_max(mxcvt_type type);
double oracle_value(mxcvt_type type, uint32_t code);

/* `noise` is in [0, 1). */
uint32_t oracle_code(mxcvt_type type, double value, mxcvt_rounding rounding, double noise,
                     mxcvt_overflow overflow);
uint32_t oracle_nearest(mxcvt_type type, double value);
double oracle_noise(const mxcvt_options *options, uint64_t index);

/* Entries of a little-endian bit stream. */
uint32_t get_code(const void *array, size_t index, unsigned bits);
void put_code(void *array, size_t index, unsigned bits, uint32_t code);

double oracle_entry(const void *array, size_t index, mxcvt_type type);
/* The value if it is an f32, and else whichever of the two around it is odd. */
float oracle_odd(double value);

void oracle_convert(void *dst, mxcvt_type to, const void *src, mxcvt_type from, size_t count,
                    const mxcvt_options *options);
void oracle_quantize(mxcvt_tensor *dst, const void *src, mxcvt_type wide,
                     const mxcvt_options *options);
/* Its codes, and the scales of the blocks that it lies in. */
void oracle_copy_row(mxcvt_tensor *dst, size_t to, const mxcvt_tensor *src, size_t from);
void oracle_repack(mxcvt_tensor *dst, const mxcvt_tensor *src);
void oracle_dequantize(void *dst, mxcvt_type wide, const mxcvt_tensor *src,
                       const mxcvt_options *options);

#endif
