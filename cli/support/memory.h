/* Allocation that cannot fail. Most of what the command allocates lives until it exits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed. */
void *allocate(size_t size) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t size) __attribute__((returns_nonnull));
void release(void *memory);
/* For another library's allocations. Stops the command unless it had the memory. */
void need_memory(bool had);

#define NEW(Type, ...) ((Type *)memcpy(allocate(sizeof(Type)), &(Type){__VA_ARGS__}, sizeof(Type)))
#define COPY_OF(pointer) memcpy(allocate(sizeof *(pointer)), pointer, sizeof *(pointer))
