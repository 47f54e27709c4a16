/* The library's tables for calibrated rounding, made for one batch of steps at a time. */
#pragma once

#include "statistics/statistics.h"

typedef struct Tables {
    Task task; /* which makes them */
    const Input *input;
    const mxcvt_tensor *whole;
    mxcvt_calibration *calibration;
} Tables;

typedef struct TableCache {
    LIST(Task) tasks; /* whose subjects are Tables */
    size_t bytes;
} TableCache;

/* Siblings share theirs. NULL if the cache must be cleared first. */
const Tables *request_tables(TableCache *cache, const Input *input, const mxcvt_tensor *whole);
void make_tables(const TableCache *cache, size_t threads);
void clear_tables(TableCache *cache);
