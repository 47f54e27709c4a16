/* What the tests ask of an operating system. Each has a file in system/. */
#ifndef MACHINE_H
#define MACHINE_H

#include "support.h"

/* Whole pages, of which only those from `first` to `end` can be touched. */
uint8_t *mostly_forbidden(size_t size, size_t first, size_t end);
void free_pages(void *pages, size_t size);

/* `size` bytes that share a few megabytes of memory, but for the last page or so. */
uint8_t *map_cheaply(size_t size);

/* Each asserts that `calls` returns something other than NULL. */
typedef void *Calls(void *argument);
size_t stack_used_by(Calls *calls, void *argument);
void call_in_a_forked_child(Calls *calls, void *argument);

#endif
