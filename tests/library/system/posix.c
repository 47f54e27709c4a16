#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../machine.h"

uint8_t *mostly_forbidden(size_t size, size_t first, size_t end) {
    uint8_t *pages = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + first, end - first, PROT_READ | PROT_WRITE), 0);
    return pages;
}

void free_pages(void *pages, size_t size) { munmap(pages, size); }

uint8_t *map_cheaply(size_t size) {
    const size_t piece = 16 << 20;
    FILE *backing = tmpfile();
    const int file = backing ? fileno(backing) : -1;
    assert_int_equal(ftruncate(file, (off_t)piece), 0);
    uint8_t *start = mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(start, MAP_FAILED);
    for (size_t at = 0; at + piece <= size; at += piece)
        assert_ptr_equal(
            mmap(start + at, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0),
            start + at);
    return start;
}

/* The stack is painted, to see how far down the calls reach. */
size_t stack_used_by(Calls *calls, void *argument) {
    const size_t size = 1 << 20;
    uint8_t *stack = memset(mostly_forbidden(size, 0, size), 0xa5, size);
    pthread_attr_t attributes;
    pthread_t thread;
    void *result;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstack(&attributes, stack, size), 0);
    assert_int_equal(pthread_create(&thread, &attributes, calls, argument), 0);
    pthread_join(thread, &result);
    assert_non_null(result);

    size_t unused = 0;
    while (stack[unused] == 0xa5)
        unused++;
    free_pages(stack, size);
    return size - unused;
}

void call_in_a_forked_child(Calls *calls, void *argument) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(120);
        _exit(!calls(argument));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}
