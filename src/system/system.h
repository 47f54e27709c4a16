/* All that the library asks of an operating system. Each has a file in system/. */
#ifndef MXCVT_SYSTEM_SYSTEM_H
#define MXCVT_SYSTEM_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct Thread {
    void (*work)(void *argument);
    void *argument;
    uintptr_t handle;
} Thread;

/* The thread reads the struct until it is joined. It takes none of the program's signals. */
bool mxcvt_start_thread(Thread *thread);
void mxcvt_join_thread(const Thread *thread);

/* Only the first call in the life of the process runs its function. All return when that has. */
void mxcvt_call_once(void (*function)(void));

#endif
