#include "memory.h"

#include <stdlib.h>

#include "stop.h"

void *allocate(size_t size) {
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        stop(EXIT_FAILURE, "out of memory");
    return memory;
}

void release(void *memory) { free(memory); }
