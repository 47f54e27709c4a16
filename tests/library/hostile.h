/* What breaks converters: guard pages, odd floating-point modes and awkward data. */
#ifndef HOSTILE_H
#define HOSTILE_H

#include "support.h"

/* A copy of `bytes` in one of three arenas, valid until that arena is used again. It touches a
 * guard page at one end, or sits at an odd address; canaries cover the ends that no page guards. */
void *guarded_copy(int arena, const void *bytes, size_t size);
void assert_canaries(void);

/* Leaving asserts that the mode and its flags are still as they were set. */
void enter_hostile_fp_mode(void);
void leave_hostile_fp_mode(void);

/* Fills a wide array with one of several kinds of data, chosen at random. */
void fill_awkward(void *array, mxcvt_type wide, size_t count, mxcvt_type element);
void fill_random(void *array, size_t size);

#endif
