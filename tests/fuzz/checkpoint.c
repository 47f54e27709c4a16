/* Opens a checkpoint from the fuzzer, plans a conversion, and reads every weight of the plan.
 *
 * The input is two bytes that pick the command, and then a GGUF file, two splits of one, or a
 * folder: the files of `names`, of which shards are only headers, each ended by a NUL. What
 * follows, repeated, is the shards' data. Or the first byte is 255, and the rest is a file of
 * statistics for a fixed model.
 */
#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "layouts/layouts.h"
#include "plan/passes.h"
#include "run/rewrite.h"
#include "support/message.h"
#include "weights/codes.h"

enum { MAX_DATA = 1 << 16, MAX_ALLOCATIONS = 1 << 20, MAX_DESCRIPTORS = 16 };

static const char *const names[] = {CONFIG_NAME,         (DEFAULT_SHARD_NAME INDEX_SUFFIX),
                                    "a.safetensors",     "b.safetensors",
                                    MISTRAL_CONFIG_NAME, "README.md"};
/* From the folder's reader. */
static const char *const hidden_names[] = {".-00001-of-00002.gguf", ".-00002-of-00002.gguf"};
static char folder[] = "fuzz-checkpoint.XXXXXX";
static Buffers buffers;
static Options defaults; /* with the data, which is read once */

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

// NOLINTNEXTLINE(bugprone-reserved-identifier)
void __lsan_disable(void), __lsan_enable(void);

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

/* Both return its path. */
static const char *write_hidden(size_t number, const uint8_t *input, size_t size) {
    const char *path = join_path(folder, hidden_names[number]);
    FILE *file = fopen(path, "w");
    if (!file)
        abort();
    fwrite(input, 1, size, file);
    fclose(file);
    return path;
}

static const char *write_checkpoint(const uint8_t *input, size_t size) {
    if (size < 4 || memcmp(input, "GGUF", 4) != 0) {
        write_folder(input, size);
        return folder;
    }
    const uint8_t *second = memmem(input + 1, size - 1, "GGUF", 4);
    const size_t first_size = second ? (size_t)(second - input) : size;
    write_hidden(1, input + first_size, size - first_size);
    return write_hidden(0, input, first_size);
}

static void read_step(const Step *step) {
    const Weight *weight = step->entry.source;
    const Encoded *out = &step->entry.out;
    const Grid grid = step->method.action == MOVE
                          ? moving_grid(weight, out)
                          : weight_grid(weight, weight->rows, weight->cols, 1);
    for (size_t i = 0; step->method.action != COPY && i < grid.pieces; i++) {
        const Window window = grid_piece(&grid, i);
        if (step->method.action == MOVE) {
            const mxcvt_tensor tensor = window_tensor(out, window, NULL, NULL);
            mxcvt_tensor plain = in_plain_order(&tensor, buffers.values, buffers.other_values);
            read_codes(weight, window, step->method.tensor_scale, &plain, &buffers);
        } else {
            read_window(weight, window, dense(buffers.values, MXCVT_F32, window), &buffers);
        }
    }
}

static void convert(uint8_t choice, uint8_t flags, const char *path) {
    Options options = defaults;
    options.command = (Command)(flags % 3);
    options.paths[0] = path;
    options.layout = writable_layout(choice / 10 % 10);
    if (options.command != REPACK)
        append(&options.settings, NEW(Setting, .format = mxcvt_format_name(choice % 10)));
    if (options.command == REPACK) {
        options.layout = options.layout ? options.layout : &own_layout;
    } else if (flags / 3 % 4 == 1) {
        append(&options.skip, "a*");
    } else if (flags / 3 % 4 == 2) {
        append(&options.settings, NEW(Setting, "*_proj", "mxfp8"));
    } else if (flags / 3 % 4 == 3 && options.command == QUANTIZE) {
        options.like = path;
    }
    if (options.command == QUANTIZE && !options.like && flags / 12 % 2)
        options.bits = 6.5;
    if (flags / 24 % 2)
        options.max_shard_size = 1000;
    const Plan *plan = make_plan(&options);
    FOR_EACH (const Step, step, plan->steps)
        read_step(step);
    if (path == folder)
        rewrite_side_files(plan, &(SideFiles){.files = list_folder(folder)});
}

static void calibrate(uint8_t flags, const uint8_t *input, size_t size) {
    static const char model[] = "{}\0\0{\"layers.0.mlp.up_proj.weight\":{\"dtype\":\"F16\","
                                "\"shape\":[2,32],\"data_offsets\":[0,128]},"
                                "\"layers.0.mlp.experts.down_proj\":{\"dtype\":\"F16\",\"shape\":["
                                "2,1,32],\"data_offsets\":[128,256]}}\0\0\0\0\xa1";
    write_folder((const uint8_t *)model, sizeof model - 1);
    Options options = defaults;
    options.paths[0] = join_path(folder, names[2]);
    options.layout = &own_layout;
    options.calibration = write_hidden(0, input, size);
    append(&options.settings, NEW(Setting, .format = flags % 2 ? "mxfp4" : "nvfp4"));
    const Plan *plan = make_plan(&options);
    FOR_EACH (const Step, step, plan->steps) {
        const mxcvt_tensor *whole = &step->entry.out.whole;
        FOR_EACH (const Input, each, step->inputs)
            mxcvt_calibration_free(each ? make_calibration(each, &whole->format, whole->cols)
                                        : NULL);
    }
}

static void remove_folder(void) {
    tracking = true; /* so that nothing counts as leaked */
    write_folder((const uint8_t *)"", 0);
    for (size_t i = 0; i < COUNT_OF(hidden_names); i++)
        unlink(join_path(folder, hidden_names[i]));
    rmdir(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static float memory[5][MAX_PIECE];
    if (!buffers.values) {
        buffers = (Buffers){memory[0], memory[1], memory[2], memory[3], memory[4]};
        __lsan_disable(); /* the command never frees its data */
        defaults = (Options){QUANTIZE, {NULL, "out"}, .catalog = open_catalog(NULL, NULL)};
        defaults.engines = read_engines(defaults.catalog);
        __lsan_enable();
        __sanitizer_install_malloc_and_free_hooks(remember, forget);
        if (!mkdtemp(folder) || atexit(remove_folder) != 0)
            abort();
    }
    const int first_descriptor = open(folder, O_RDONLY);
    tracking = true;
    if (size > 2 && setjmp(refused) == 0) {
        if (data[0] == UINT8_MAX)
            calibrate(data[1], data + 2, size - 2);
        else
            convert(data[0], data[1], write_checkpoint(data + 2, size - 2));
    }
    tracking = false;
    for (int i = 0; i < MAX_DESCRIPTORS; i++)
        close(first_descriptor + i);
    while (allocated > 0)
        free((void *)allocations[--allocated]);
    return 0;
}
