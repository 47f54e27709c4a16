/* A pool to lend the library: OpenMP's, shared out as at::parallel_for does it. */
#include "limit.h"
#include "mxcvt.h"

enum { THREADS = 2 };

static void parallel_for(void *context, size_t count, mxcvt_task *task, void *argument) {
    (void)context;
#pragma omp parallel for num_threads(THREADS)
    for (size_t own = 0; own < THREADS; own++)
        task(argument, count * own / THREADS, count * (own + 1) / THREADS);
}

const mxcvt_pool two_threads = {.parallel_for = parallel_for};

/* The limit's loop on the same threads. */
void move_on_two_threads(MoveBytes *move, char *dst, unsigned dst_bits, const char *src,
                         unsigned src_bits, size_t count, unsigned mode);

void move_on_two_threads(MoveBytes *move, char *dst, unsigned dst_bits, const char *src,
                         unsigned src_bits, size_t count, unsigned mode) {
#pragma omp parallel for num_threads(THREADS)
    for (size_t half = 0; half < THREADS; half++) {
        const size_t bytes_per_bit = count / THREADS * half / 8;
        move(dst + bytes_per_bit * dst_bits, dst_bits, src + bytes_per_bit * src_bits, src_bits,
             count / THREADS, mode);
    }
}
