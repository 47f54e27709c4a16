/* Allocation that cannot fail. Most of what the command allocates lives until it exits. */
#pragma once

#include <stddef.h>

/* Zeroed. */
void *allocate(size_t size) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t size) __attribute__((returns_nonnull));
void release(void *memory);

#define NEW(Type, ...) ((Type *)memcpy(allocate(sizeof(Type)), &(Type){__VA_ARGS__}, sizeof(Type)))
#define COPY_OF(pointer) memcpy(allocate(sizeof *(pointer)), pointer, sizeof *(pointer))
