/* Shares the pieces of a list of tasks among threads. */
#pragma once

#include "basics.h"

enum {
    MAX_PIECE = 1 << 20, /* elements */
    MAX_THREADS = 12,    /* their buffers stay under 256 MiB, and they outrun any disk */
};

/* A thread's own. Each holds a piece of f32. */
typedef struct Buffers {
    void *values, *other_values;
    void *tile, *data, *scales; /* read_window()'s */
} Buffers;

Buffers new_buffers(void);

typedef void Work(void *subject, size_t piece, Buffers *buffers);

typedef struct Task {
    Work *work;
    void *subject;
    size_t pieces;
    double bytes; /* for the progress bar */
} Task;

/* Returns when all are done. */
void run_tasks(LIST(Task) tasks, size_t threads);

/* Makes Ctrl-C and other such signals end the program through stop(), at the next
 * stop_if_interrupted(). */
void catch_interrupts(void);
void stop_if_interrupted(void);
