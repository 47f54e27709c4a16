/* The library's tables for calibrated rounding, made for one batch of steps at a time. */
#ifndef CLI_TABLES_H
#define CLI_TABLES_H

#include "statistics/statistics.h"

typedef struct Tables {
    Task task; /* which makes them */
    const Input *input;
    const mxcvt_tensor *whole;
    mxcvt_calibration *calibration;
} Tables;

typedef struct Shelf {
    List tables;
    size_t bytes;
} Shelf;

/* Siblings share theirs. NULL if the shelf must be cleared first. */
const Tables *order_tables(Shelf *shelf, const Input *input, const mxcvt_tensor *whole);
void make_tables(const Shelf *shelf, size_t threads);
void clear_shelf(Shelf *shelf);

#endif
