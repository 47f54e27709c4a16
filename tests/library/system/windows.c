#include <windows.h>

#include "../machine.h"

uint8_t *mostly_forbidden(size_t size, size_t first, size_t end) {
    uint8_t *pages = VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS);
    assert_non_null(VirtualAlloc(pages + first, end - first, MEM_COMMIT, PAGE_READWRITE));
    return pages;
}

void free_pages(void *pages, size_t size) {
    (void)size;
    VirtualFree(pages, 0, MEM_RELEASE);
}

/* Nothing can be mapped over reserved addresses, so they are given back first. */
uint8_t *map_cheaply(size_t size) {
    const DWORD piece = 16 << 20;
    HANDLE shared = CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, piece, NULL);
    uint8_t *start = VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS);
    free_pages(start, size);
    size_t at = 0;
    for (; at + piece <= size; at += piece)
        assert_ptr_equal(MapViewOfFileEx(shared, FILE_MAP_WRITE, 0, 0, piece, start + at),
                         start + at);
    assert_ptr_equal(VirtualAlloc(start + at, size - at, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE),
                     start + at);
    return start;
}

enum { PAINTED = 256 << 10 };

/* A thread cannot be given a stack, so this paints what lies below its caller's frame. */
static __attribute__((noinline)) void paint(volatile uintptr_t *bottom) {
    volatile uint8_t area[PAINTED];
    for (size_t i = 0; i < PAINTED; i++)
        area[i] = 0xa5;
    *bottom = (uintptr_t)area; // NOLINT(clang-analyzer-core.StackAddressEscape)
}

size_t stack_used_by(Calls *calls, void *argument) {
    volatile uintptr_t bottom;
    paint(&bottom);
    const void *result = calls(argument);
    size_t unused = 0;
    while (((volatile uint8_t *)bottom)[unused] == 0xa5)
        unused++;
    assert_non_null(result);
    return PAINTED - unused;
}

void call_in_a_forked_child(Calls *calls, void *argument) {
    (void)calls, (void)argument;
    print_message("skipped: Windows has no fork\n");
    skip();
}
