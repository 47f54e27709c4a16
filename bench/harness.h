/* Google Benchmark, for C. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void BenchStep(const void *argument);

/* `prepare` is not timed. The name is copied; the argument is not. */
void bench_add(const char *name, BenchStep *prepare, BenchStep *run, const void *argument,
               size_t elements);
/* Runs on both arguments in turn. It reports the time for `ours`, and the median of its gains. */
void bench_add_pair(const char *name, BenchStep *prepare, BenchStep *run, const void *ours,
                    const void *theirs);
int bench_main(int argc, char **argv);

#ifdef __cplusplus
}
#endif

#endif
