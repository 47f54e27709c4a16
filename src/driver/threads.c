/* Threads are made and joined within a call: a pool would be state, and would not survive fork. */
#include "threads.h"

#include <stdatomic.h>

#include "system/fp_mode.h"
#include "system/system.h"

enum {
    ELEMENTS_PER_THREAD = 1 << 21, /* less takes no longer than starting a thread does */
    BATCHES_PER_THREAD = 16,       /* so that a late or slow thread holds nobody up */
};

typedef struct Team {
    Worker *worker;
    void *job;
    size_t units, batch;
    size_t unstarted; /* each thread starts the next, so only one touches this at a time */
    atomic_size_t next_unit;
} Team;

/* If a thread cannot be started, the others do its share. */
static void take_part(void *argument) {
    Team *team = argument;
    Thread next = {take_part, team, 0};
    const bool started = team->unstarted-- > 0 && mxcvt_start_thread(&next);
    const FpMode saved = enter_fp_mode();
    for (size_t first; (first = atomic_fetch_add(&team->next_unit, team->batch)) < team->units;)
        team->worker(team->job, first, MIN(first + team->batch, team->units));
    leave_fp_mode(saved);
    if (started)
        mxcvt_join_thread(&next);
}

void mxcvt_run(Worker *worker, void *job, size_t units, size_t elements, uint32_t threads) {
    const size_t useful = MIN(units, elements / ELEMENTS_PER_THREAD);
    const size_t size = MIN(threads, useful);
    if (size > 1) {
        Team team = {worker, job, units, divide_up(units, size * BATCHES_PER_THREAD), size - 1, 0};
        take_part(&team);
    } else if (units > 0) {
        const FpMode saved = enter_fp_mode();
        worker(job, 0, units);
        leave_fp_mode(saved);
    }
}
