#include "harness.h"

#include <benchmark/benchmark.h>

void bench_add(const char *name, BenchStep *prepare, BenchStep *run, const void *argument,
               size_t elements) {
    benchmark::RegisterBenchmark(name, [=](benchmark::State &state) {
        prepare(argument);
        while (state.KeepRunning())
            run(argument);
        state.SetItemsProcessed(state.iterations() * static_cast<int64_t>(elements));
    });
}

int bench_main(int argc, char **argv) {
    benchmark::Initialize(&argc, argv);
    return benchmark::ReportUnrecognizedArguments(argc, argv) ||
           !benchmark::RunSpecifiedBenchmarks();
}
