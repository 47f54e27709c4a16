/* The limit of any conversion: a loop that only moves the same bytes. */
#ifndef BENCH_LIMIT_H
#define BENCH_LIMIT_H

#include <stddef.h>

/* A mode is any sum of these. CPUs differ in which is best, so the caller tries them all. */
enum { STREAM = 1, PREFETCH_NEAR = 2, PREFETCH_FAR = 4, MOVE_MODES = 8 };

/* Reads and writes `count` elements, a multiple of 512. One side has 16 or 32 bits, and the other
 * 4, 6 or 8. With none to write it only reads. The buffers are aligned to 64 bytes. */
typedef void MoveBytes(void *dst, unsigned dst_bits, const void *src, unsigned src_bits,
                       size_t count, unsigned mode);

/* By the bytes in a vector. The wider two are for x86 CPUs with AVX2 and with AVX-512. */
MoveBytes move_bytes_16, move_bytes_32, move_bytes_64;

#endif
