/* The limit of any conversion: a loop that only moves the same bytes. */
#ifndef BENCH_LIMIT_H
#define BENCH_LIMIT_H

#include <stdbool.h>
#include <stddef.h>

/* Reads and writes `count` elements, a multiple of 256; one side has 16 or 32 bits. With none to
 * write it only reads. The buffers are aligned to 16 bytes. */
void move_bytes(void *dst, unsigned dst_bits, const void *src, unsigned src_bits, size_t count,
                bool stream);

#endif
