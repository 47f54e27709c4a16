/* Threads are made and joined within a call: a pool would be state, and would not survive fork. */
#include <stdatomic.h>

#include "driver.h"
#include "system/fp_mode.h"
#include "system/system.h"

enum {
    ELEMENTS_PER_THREAD = 1 << 21, /* less takes no longer than starting a thread does */
    BATCHES_PER_THREAD = 16,       /* so that a late or slow thread holds nobody up */
};

typedef struct SharedWork {
    Worker *worker;
    void *job;
    size_t tasks, batch;
    size_t unstarted; /* each thread starts the next, so only one touches this at a time */
    atomic_size_t next_task;
} SharedWork;

/* If a thread cannot be started, the others do its share. */
static void work_on_batches(void *argument) {
    SharedWork *work = argument;
    Thread next = {work_on_batches, work, 0};
    const bool started = work->unstarted-- > 0 && mxcvt_start_thread(&next);
    const FpMode saved = enter_fp_mode();
    for (size_t first; (first = atomic_fetch_add(&work->next_task, work->batch)) < work->tasks;)
        work->worker(work->job, first, MIN(first + work->batch, work->tasks));
    leave_fp_mode(saved);
    if (started)
        mxcvt_join_thread(&next);
}

void mxcvt_run(Worker *worker, void *job, size_t tasks, size_t elements, uint32_t threads) {
    const size_t useful = MIN(tasks, elements / ELEMENTS_PER_THREAD);
    const size_t size = MIN(threads, useful);
    if (size > 1) {
        SharedWork work = {worker,   job, tasks, divide_up(tasks, size * BATCHES_PER_THREAD),
                           size - 1, 0};
        work_on_batches(&work);
    } else if (tasks > 0) {
        worker(job, 0, tasks);
    }
}
