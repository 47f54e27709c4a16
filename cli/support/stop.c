#include "stop.h"

#include <pthread.h>
#include <stdbool.h>

#include "system.h"
#include "terminal.h"

static void (*cleaner)(void);

void on_stop(void (*clean_up)(void)) { cleaner = clean_up; }

void stop(int status, const char *message) {
    /* Never unlocked: of several threads that fail, the first speaks and the rest wait. */
    static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
    static _Thread_local bool stopping;
    if (!stopping) {
        stopping = true;
        pthread_mutex_lock(&first);
        print_note(message);
        if (cleaner)
            cleaner();
    }
    end_process(status);
}
