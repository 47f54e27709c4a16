/* Threads are made and joined within a call: a pool would be state, and would not survive fork. */
#include "run.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "fp_mode.h"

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

static void *take_part(void *argument);

/* The new thread takes none of the program's signals. */
static bool start_thread(pthread_t *thread, Team *team) {
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    const bool started = pthread_create(thread, NULL, take_part, team) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return started;
}

/* If a thread cannot be started, the others do its share. */
static void *take_part(void *argument) {
    Team *team = argument;
    pthread_t next;
    const bool started = team->unstarted-- > 0 && start_thread(&next, team);
    const FpMode saved = enter_fp_mode();
    for (size_t first; (first = atomic_fetch_add(&team->next_unit, team->batch)) < team->units;)
        team->worker(team->job, first, MIN(first + team->batch, team->units));
    leave_fp_mode(saved);
    if (started)
        pthread_join(next, NULL);
    return NULL;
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
