/* Seeded data that looks like weights. */
#ifndef BENCH_SAMPLE_H
#define BENCH_SAMPLE_H

#include "mxcvt.h"

/* Normal values of deviation 0.02, cast to any float type. */
void fill_sample(void *array, mxcvt_type type, size_t count);

/* These exit on failure. The buffer is aligned, its pages are present, and it is never freed. */
void *new_buffer(size_t size);
void require(mxcvt_status status);

unsigned type_bits(mxcvt_type type);

#endif
