#include "tables.h"

enum {
    CACHE_BYTES = 32 << 20,
    SIBLINGS_WITHIN = 16, /* they lie together in a file */
};

static void make(void *subject, size_t piece, Buffers *buffers) {
    (void)piece, (void)buffers;
    Tables *tables = subject;
    tables->calibration =
        make_calibration(tables->input, &tables->whole->format, tables->whole->cols);
}

const Tables *request_tables(TableCache *cache, const Input *input, const mxcvt_tensor *whole) {
    const size_t count = arrlenu(cache->tasks);
    for (size_t i = count - MIN(count, SIBLINGS_WITHIN); i < count; i++) {
        const Tables *other = cache->tasks[i]->subject;
        if (other->input == input && other->whole->cols == whole->cols &&
            other->whole->format.block_cols == whole->format.block_cols)
            return other;
    }
    const size_t bytes = table_bytes(input, whole->cols);
    if (count > 0 && cache->bytes + bytes > CACHE_BYTES)
        return NULL;
    Tables *tables = NEW(Tables, .input = input, .whole = whole);
    tables->task = (Task){make, tables, .pieces = 1};
    append(&cache->tasks, &tables->task);
    cache->bytes += bytes;
    return tables;
}

void make_tables(const TableCache *cache, size_t threads) {
    if (arrlenu(cache->tasks) > 0)
        run_tasks(cache->tasks, threads);
}

void clear_tables(TableCache *cache) {
    FOR_EACH (const Task, task, cache->tasks)
        mxcvt_calibration_free(((Tables *)task->subject)->calibration);
    release_list(cache->tasks);
    *cache = (TableCache){0};
}
