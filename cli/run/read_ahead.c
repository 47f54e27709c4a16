#include "read_ahead.h"

#include <pthread.h>

#include "support/progress.h"
#include "support/system.h"

enum {
    /* A batch of steps is read whole before any of it counts as progress, so this is more. */
    LEAD_BYTES = 1 << 28,
    REQUEST_BYTES = 1 << 21,
};

static pthread_t thread;
static bool is_started;
static double requested; /* bytes */

/* These return false once the run is over. Many views may share a tensor. */
static bool request_tensor(Stored *tensor) {
    if (!tensor || tensor->is_requested)
        return true;
    tensor->is_requested = true;
    const Shard *shard = tensor->shard;
    for (uint64_t done = 0, size; done < tensor->size; done += size) {
        size = MIN(tensor->size - done, REQUEST_BYTES);
        if (!wait_for_progress(requested - LEAD_BYTES))
            return false;
        read_into_cache(shard->file.handle, size, shard->data_start + tensor->offset + done);
        requested += (double)size;
    }
    return true;
}

static bool request_weight(const Weight *weight) {
    if (weight->base)
        return request_weight(weight->base);
    FOR_EACH (const Weight, part, weight->parts) {
        if (!request_weight(part))
            return false;
    }
    return request_tensor(weight->encoded->scales) && request_tensor(weight->encoded->data);
}

/* In a thread of its own, since a request may wait for the disk. */
static void *request_steps(void *steps) {
    FOR_EACH (const Step, step, (Steps)steps) {
        if (!request_weight(step->entry.source))
            break;
    }
    return NULL;
}

void begin_reading_ahead(Steps steps) {
    is_started = pthread_create(&thread, NULL, request_steps, steps) == 0;
}

void end_reading_ahead(void) {
    if (is_started)
        pthread_join(thread, NULL);
}
