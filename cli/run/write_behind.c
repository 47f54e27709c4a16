#include "write_behind.h"

#include <pthread.h>
#include <stdatomic.h>

#include "support/message.h"

static pthread_t thread;
static const File *flushed; /* NULL if no thread is to be joined */
static atomic_bool is_done;
static const char *error;

/* A system reports a failed write only once, so the last flush would not see it again. */
static void *flush(void *unused) {
    (void)unused;
    if (!flush_handle(flushed->handle))
        error = text("%s", system_error());
    is_done = true;
    return NULL;
}

void await_flush(void) {
    if (flushed)
        pthread_join(thread, NULL);
    if (flushed && error)
        fail("%s: cannot write: %s", flushed->path, error);
    flushed = NULL;
}

void flush_in_background(const File *file) {
    if (flushed && !is_done)
        return;
    await_flush();
    flushed = file;
    is_done = false;
    if (pthread_create(&thread, NULL, flush, NULL) != 0)
        flushed = NULL;
}
