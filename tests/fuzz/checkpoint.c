/* Opens a folder from the fuzzer, plans a conversion, and reads every weight of the plan.
 *
 * The input is a byte that picks the command, and then the config, the index and two shards'
 * headers, each ended by a NUL. What follows, repeated, is the shards' data. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "layouts/layouts.h"
#include "plan/plan.h"
#include "support/message.h"

enum { MAX_DATA = 1 << 16, MAX_ALLOCATIONS = 1 << 20, MAX_DESCRIPTORS = 16 };

static const char *const names[] = {CONFIG_NAME, DEFAULT_SHARD_NAME INDEX_SUFFIX, "a.safetensors",
                                    "b.safetensors"};
static char folder[] = "fuzz-checkpoint.XXXXXX";
static Buffers buffers;

/* ---- In place of the command's exit, which is what frees its memory ---- */

static jmp_buf refused;
static _Thread_local bool tracking;
static const volatile void *allocations[MAX_ALLOCATIONS];
static size_t allocated;

void stop(int status, const char *message) {
    (void)status, (void)message;
    longjmp(refused, 1);
}

static void remember(const volatile void *memory, size_t size) {
    (void)size;
    if (tracking && allocated < MAX_ALLOCATIONS)
        allocations[allocated++] = memory;
}

static void forget(const volatile void *memory) {
    for (size_t i = allocated; tracking && i-- > 0;) {
        if (allocations[i] == memory) {
            allocations[i] = allocations[--allocated];
            return;
        }
    }
}

/* From the sanitizers' allocator_interface.h, which GCC lacks. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));

/* ---- The folder ---- */

/* Sized by the header, as a fuzzer would seldom manage by itself. */
static size_t data_size(const char *header) {
    const Json *tensors = json_tokener_parse(header);
    size_t size = 0;
    FOR_EACH_MEMBER (entry, tensors)
        size = MAX(size, count_of(item_at(value_at(entry.value, "data_offsets"), 1)));
    return MIN(size, MAX_DATA);
}

static void write_file(const char *name, const char *json, const char *data, size_t size) {
    const char *path = join_path(folder, name);
    unlink(path);
    if (!*json)
        return;
    const bool is_shard = ends_with(name, ".safetensors");
    const uint64_t length = strlen(json), wanted = is_shard ? data_size(json) : 0;
    FILE *file = fopen(path, "w");
    if (!file)
        abort();
    fwrite(&length, sizeof length, is_shard, file);
    fputs(json, file);
    for (size_t i = 0; i < wanted; i++)
        putc_unlocked(size ? data[i % size] : 0, file);
    fclose(file);
}

static void write_folder(const uint8_t *input, size_t size) {
    const char *parts[COUNT_OF(names)],
        *at = memcpy(allocate(size + COUNT_OF(names) + 1), input, size), *end = at + size;
    for (size_t i = 0; i < COUNT_OF(names); at += strlen(at) + 1)
        parts[i++] = at;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        write_file(names[i], parts[i], at, at < end ? (size_t)(end - at) : 0);
}

static void convert(uint8_t choice) {
    Options options = {.command = choice / 50 % 2 ? DEQUANTIZE : QUANTIZE,
                       .paths = {folder, "out"},
                       .format = mxcvt_format_name(choice % 10),
                       .layout = choice / 10 % 5 ? writable_layout(choice / 10 % 5 - 1) : NULL};
    if (choice >= 100)
        append(&options.skip, "a*");
    const Plan *plan = make_plan(&options);
    if (plan->target)
        plan->target->layout->loaders(&plan->output);
    FOR_EACH (const Step, step, plan->output.entries) {
        const Weight *weight = step->entry.source;
        const Grid grid = weight_grid(weight, weight->rows, weight->cols, 1);
        for (size_t i = 0; step->method.action != COPY && i < grid.pieces; i++) {
            const Window window = grid_piece(&grid, i);
            read_window(weight, window, dense(buffers.values, MXCVT_F32, window), &buffers);
        }
    }
}

static void remove_folder(void) {
    tracking = true; /* so that nothing counts as leaked */
    write_folder((const uint8_t *)"", 0);
    rmdir(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static float memory[4][MAX_PIECE];
    if (!buffers.values) {
        buffers = (Buffers){memory[0], NULL, memory[1], memory[2], memory[3]};
        __sanitizer_install_malloc_and_free_hooks(remember, forget);
        if (!mkdtemp(folder) || atexit(remove_folder) != 0)
            abort();
    }
    const int first_descriptor = open(folder, O_RDONLY);
    tracking = true;
    if (size > 0 && setjmp(refused) == 0) {
        write_folder(data + 1, size - 1);
        convert(data[0]);
    }
    tracking = false;
    for (int i = 0; i < MAX_DESCRIPTORS; i++)
        close(first_descriptor + i);
    while (allocated > 0)
        free((void *)allocations[--allocated]);
    return 0;
}
