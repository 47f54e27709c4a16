/* Linux, macOS and the like. */
#include <pthread.h>
#include <signal.h>

#include "system.h"

_Static_assert(sizeof(pthread_t) <= sizeof(uintptr_t), "a pthread_t must fit a handle");

static void *begin(void *argument) {
    const Thread *thread = argument;
    thread->work(thread->argument);
    return NULL;
}

bool mxcvt_start_thread(Thread *thread) {
    sigset_t all, saved;
    pthread_t handle;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    const bool started = pthread_create(&handle, NULL, begin, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (started)
        thread->handle = (uintptr_t)handle;
    return started;
}

void mxcvt_join_thread(const Thread *thread) { pthread_join((pthread_t)thread->handle, NULL); }

void mxcvt_call_once(void (*function)(void)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, function);
}
