#include "harness.h"

#include <algorithm>
#include <chrono>
#include <vector>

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

static double seconds_for_each(BenchStep *run, const void *argument, long calls) {
    run(argument); // which may make tables
    const auto start = std::chrono::steady_clock::now();
    for (long i = 0; i < calls; i++)
        run(argument);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
           static_cast<double>(calls);
}

void bench_add_pair(const char *name, BenchStep *prepare, BenchStep *run, const void *ours,
                    const void *theirs) {
    const auto measure = [=](benchmark::State &state) {
        prepare(ours);
        const long calls = 1 + static_cast<long>(3e-4 / seconds_for_each(run, theirs, 20));
        std::vector<double> gains;
        while (state.KeepRunning()) {
            const double seconds = seconds_for_each(run, ours, calls);
            gains.push_back(seconds_for_each(run, theirs, calls) / seconds);
            state.SetIterationTime(seconds);
        }
        std::sort(gains.begin(), gains.end());
        state.counters["gain"] = gains[gains.size() / 2];
    };
    benchmark::RegisterBenchmark(name, measure)->UseManualTime()->Iterations(301);
}

int bench_main(int argc, char **argv) {
    benchmark::Initialize(&argc, argv);
    return benchmark::ReportUnrecognizedArguments(argc, argv) ||
           !benchmark::RunSpecifiedBenchmarks();
}
