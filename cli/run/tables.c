#include "tables.h"

enum {
    SHELF_BYTES = 32 << 20,
    SIBLINGS_WITHIN = 16, /* they lie together in a file */
};

static void make(void *subject, size_t piece, Buffers *buffers) {
    (void)piece, (void)buffers;
    Tables *tables = subject;
    tables->calibration =
        make_calibration(tables->input, &tables->whole->format, tables->whole->cols);
}

const Tables *order_tables(Shelf *shelf, const Input *input, const mxcvt_tensor *whole) {
    const size_t count = shelf->tables.count;
    for (size_t i = count - MIN(count, SIBLINGS_WITHIN); i < count; i++) {
        const Tables *other = shelf->tables.items[i];
        if (other->input == input && other->whole->cols == whole->cols &&
            other->whole->format.block_cols == whole->format.block_cols)
            return other;
    }
    const size_t bytes = whole->cols * (8 * input->rank + 140); /* as mxcvt.h says */
    if (count > 0 && shelf->bytes + bytes > SHELF_BYTES)
        return NULL;
    Tables *tables = NEW(Tables, .input = input, .whole = whole);
    tables->task = (Task){make, tables, .pieces = 1};
    append(&shelf->tables, tables);
    shelf->bytes += bytes;
    return tables;
}

void make_tables(const Shelf *shelf, size_t threads) {
    if (shelf->tables.count > 0)
        run_tasks(&shelf->tables, threads);
}

void clear_shelf(Shelf *shelf) {
    FOR_EACH (const Tables, tables, shelf->tables)
        mxcvt_calibration_free(tables->calibration);
    release_list(&shelf->tables);
    shelf->bytes = 0;
}
