/* Shares a job among the threads of a pool that the caller lends, or else among threads that are
 * made and joined within the call. A pool of the library's own would be state, and would not
 * survive fork. */
#include <stdatomic.h>

#include "driver.h"
#include "system/fp_mode.h"
#include "system/system.h"

enum {
    ELEMENTS_PER_THREAD = 1 << 21, /* less takes no longer than starting a thread does */
    ELEMENTS_PER_PART = 1 << 17,   /* or than waking one */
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

typedef struct LentWork {
    Worker *worker;
    void *job;
    size_t tasks, parts;
} LentWork;

/* The first parts take a task more than the others. */
static size_t first_task(const LentWork *work, size_t part) {
    return part * (work->tasks / work->parts) + MIN(part, work->tasks % work->parts);
}

static void work_on_parts(void *argument, size_t begin, size_t end) {
    const LentWork *work = argument;
    if (begin < end)
        IN_DEFAULT_FP_MODE(work->worker(work->job, first_task(work, begin), first_task(work, end)));
}

void mxcvt_run(Worker *worker, void *job, size_t tasks, size_t elements, Threads threads) {
    const size_t useful =
        MIN(tasks, elements / (threads.pool ? ELEMENTS_PER_PART : ELEMENTS_PER_THREAD));
    const size_t size = threads.pool && threads.most == 0 ? useful : MIN(threads.most, useful);
    if (size > 1 && threads.pool) {
        threads.pool->parallel_for(threads.pool->context, size, work_on_parts,
                                   &(LentWork){worker, job, tasks, size});
    } else if (size > 1) {
        SharedWork work = {worker,   job, tasks, divide_up(tasks, size * BATCHES_PER_THREAD),
                           size - 1, 0};
        work_on_batches(&work);
    } else if (tasks > 0) {
        worker(job, 0, tasks);
    }
}
