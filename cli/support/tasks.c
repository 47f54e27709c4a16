#include "tasks.h"

#include <pthread.h>
#include <stdatomic.h>

#include "progress.h"
#include "stop.h"
#include "system.h"

static atomic_int interruption;

static void remember(int number) { interruption = number; }

void catch_interrupts(void) { catch_signals(remember); }

void stop_if_interrupted(void) {
    if (interruption)
        stop(-interruption, "interrupted");
}

typedef struct Queue {
    pthread_mutex_t lock;
    LIST(Task) tasks;
    size_t task, piece;
} Queue;

typedef struct Worker {
    pthread_t thread;
    Queue *queue;
    Buffers buffers;
} Worker;

static const Task *take_piece(Queue *queue, size_t *piece) {
    const Task *taken = NULL;
    pthread_mutex_lock(&queue->lock);
    while (!taken && queue->task < arrlenu(queue->tasks)) {
        const Task *task = queue->tasks[queue->task];
        if (queue->piece < task->pieces) {
            taken = task;
            *piece = queue->piece++;
        } else {
            queue->task++;
            queue->piece = 0;
        }
    }
    pthread_mutex_unlock(&queue->lock);
    return taken;
}

Buffers new_buffers(void) {
    const size_t size = MAX_PIECE * sizeof(float);
    return (Buffers){allocate(size), allocate(size), allocate(size), allocate(size),
                     allocate(size)};
}

static void *work(void *argument) {
    Worker *worker = argument;
    if (!worker->buffers.values)
        worker->buffers = new_buffers();
    size_t piece;
    for (const Task *task; (task = take_piece(worker->queue, &piece));) {
        stop_if_interrupted();
        task->work(task->subject, piece, &worker->buffers);
        advance_progress(task->bytes / (double)task->pieces);
    }
    return NULL;
}

void run_tasks(LIST(Task) tasks, size_t threads) {
    static Worker workers[MAX_THREADS];
    Queue queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .tasks = tasks};
    for (size_t i = 0; i < MAX_THREADS; i++)
        workers[i].queue = &queue;

    /* If a thread cannot be started, the others do its share. */
    size_t started = 1;
    while (started < MIN(threads, MAX_THREADS) &&
           pthread_create(&workers[started].thread, NULL, work, &workers[started]) == 0)
        started++;
    work(&workers[0]);
    while (--started > 0)
        pthread_join(workers[started].thread, NULL);
}
