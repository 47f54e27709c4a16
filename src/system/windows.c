/* Windows' own threads, so that the DLL needs none of MinGW's beside it. */
#include <windows.h>

#include "system.h"

static DWORD WINAPI begin(void *argument) {
    const Thread *thread = argument;
    thread->work(thread->argument);
    return 0;
}

bool mxcvt_start_thread(Thread *thread) {
    thread->handle = (uintptr_t)CreateThread(NULL, 0, begin, thread, 0, NULL);
    return thread->handle != 0;
}

void mxcvt_join_thread(const Thread *thread) {
    WaitForSingleObject((HANDLE)thread->handle, INFINITE);
    CloseHandle((HANDLE)thread->handle);
}

static BOOL CALLBACK call(INIT_ONCE *once, void *function, void **context) {
    (void)once, (void)context;
    (*(void (**)(void))function)();
    return TRUE;
}

void mxcvt_call_once(void (*function)(void)) {
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    InitOnceExecuteOnce(&once, call, (void *)&function, NULL);
}
