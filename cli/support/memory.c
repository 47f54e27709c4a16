#include "memory.h"

#include <stdlib.h>

#include "stop.h"

void need_memory(bool had) {
    if (!had)
        stop(EXIT_FAILURE, "out of memory");
}

static void *checked(void *memory) {
    need_memory(memory);
    return memory;
}

void *allocate(size_t size) { return checked(calloc(1, size ? size : 1)); }
void *reallocate(void *memory, size_t size) { return checked(realloc(memory, size)); }
void release(void *memory) { free(memory); }
