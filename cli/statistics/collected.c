/* The file that mxcvt calibrate writes. docs/calibration.md describes it.
 *
 * Loaders and converters rename weights, stack them and cut them up. What none changes is the signs
 * in a matrix's first row, so those identify it where its name does not. */
#include "statistics.h"

#include <math.h>
#include <stdio.h>

#include "models/gguf_names.h"
#include "source.h"
#include "support/message.h"
#include "weights/tensors.h"

enum { VERSION = 2, SIGN_COLUMNS = 128, LEAST_TELLING_COLUMNS = 32 };

typedef struct Record {
    const char *key;
    const Input *input; /* NULL if weights with different inputs have the same signs */
    const char *signs;  /* of the first row, or NULL */
} Record;

typedef struct Collected {
    Statistics statistics;
    LIST(Record) by_name, by_signs;
    Weights weights;
    Buffers buffers;
} Collected;

/* A new string: in hexadecimal, with the first column in the highest bit. */
static char *signs_of(const Weight *weight, size_t row, HeadOrder order, Buffers buffers) {
    const HeadOrder back = {order.inner, order.outer, order.width};
    const size_t count = MIN(weight->cols, SIGN_COLUMNS), run = order.width ? order.width : count;
    float values[SIGN_COLUMNS] = {0};
    char *signs = allocate(SIGN_COLUMNS / 4 + 1);
    for (size_t col = 0; col < count; col += run) {
        const Window window = {{row, 1, 1},
                               {column_in_statistics(back, col), MIN(count - col, run), 1}};
        read_window(weight, window, dense(values + col, MXCVT_F32, window), &buffers);
    }
    for (size_t byte = 0; byte < divide_up(count, 8); byte++) {
        unsigned bits = 0;
        for (size_t i = 0; i < 8; i++)
            bits = bits << 1 | (signbit(values[8 * byte + i]) != 0);
        snprintf(signs + 2 * byte, 3, "%02x", bits);
    }
    return signs;
}

static char *signs_key(size_t cols, const char *signs) { return text("%zu %s", cols, signs); }

static const Input *find_own(const Collected *collected, const Weight *weight, size_t matrix) {
    const Statistics *statistics = &collected->statistics;
    HeadOrder order = {0};
    if (statistics->model->gguf_settings && !find_head_order(statistics->model, weight, &order))
        return NULL;
    char *signs = signs_of(weight, matrix * matrix_rows_of(weight), order, collected->buffers),
         *key = signs_key(weight->cols, signs);
    const Record *named = weight->shape.rank == 2 ? find_named(collected->by_name, weight->name, "")
                                                  : NULL,
                 *record = named ? named : find_named(collected->by_signs, key, "");
    if (named && named->input->cols != weight->cols)
        refuse_statistics(statistics, text("%s has %zu columns there, and %zu here", weight->name,
                                           named->input->cols, weight->cols));
    if (named && named->signs && !equal(named->signs, signs))
        refuse_statistics(statistics, text("%s has other values there", weight->name));
    release(signs);
    release(key);
    if (!record || !record->input || order.width == 0 || named)
        return record ? record->input : NULL;
    Input *reordered = COPY_OF(record->input);
    reordered->order = order;
    return reordered;
}

/* A converter may have cut the weight from a fused one. A sibling then has that one's first row. */
static const Input *find(const Statistics *statistics, const Weight *weight, size_t matrix) {
    const Collected *collected = (const Collected *)statistics;
    const Input *input = find_own(collected, weight, matrix);
    if (input || !statistics->model->gguf_settings)
        return input;
    const char *module = weight->module;
    Texts names = gguf_names(statistics->model->catalog, module);
    FOR_EACH (const char, name, names) {
        const Weight *sibling = find_named(collected->weights, name, ".weight");
        if (!input && sibling && sibling->cols == weight->cols && is_wide(sibling->dtype->type) &&
            sibling->shape.rank == weight->shape.rank &&
            matrix * matrix_rows_of(sibling) < sibling->rows)
            input = find_own(collected, sibling, matrix);
    }
    release_list(names);
    return input;
}

static Input *read_input(const Shard *shard, const Stored *mean_squares) {
    const char *name = without_suffix(mean_squares->name, ".mean_squares");
    const Stored *factors = find_named(shard->tensors, name, ".factors"),
                 *amax = find_named(shard->tensors, name, ".amax");
    Input *input =
        NEW(Input, name, mean_squares->shape.dims[0], factors ? factors->shape.dims[1] : 0,
            mean_squares, .factors = factors, .amax = amax ? lone_value(amax) : 0);
    if (!is_wide(mean_squares->dtype->type) || mean_squares->shape.rank != 1 || input->amax < 0 ||
        (factors && (!is_wide(factors->dtype->type) || factors->shape.rank != 2 ||
                     factors->shape.dims[0] != input->cols)))
        fail("%s: the tensors of %s do not fit one another; the file is damaged", shard->file.path,
             name);
    if (input->rank > MXCVT_MAX_RANK)
        fail("%s: %s has a rank past the limit of %d", shard->file.path, name, MXCVT_MAX_RANK);
    return input;
}

/* The ranges are named for the attention module, of which the weight's module is a child. */
static void find_cache_ranges(Input *input, const Shard *shard, const char *weight) {
    char *attention = without_parts(weight, 2);
    Stored *keys = find_named(shard->tensors, attention, ".key_amax"),
           *values = find_named(shard->tensors, attention, ".value_amax");
    release(attention);
    if (!keys || !values)
        return;
    if (lone_value(keys) < 0 || lone_value(values) < 0)
        fail("%s: %s has a negative range; the file is damaged", shard->file.path, keys->name);
    input->cache_amax[KEYS] = keys;
    input->cache_amax[VALUES] = values;
}

static void add_weight(Collected *collected, const char *name, const Input *input,
                       const Json *all_signs) {
    const char *first = string_of(item_at(all_signs, 0));
    append(&collected->by_name,
           NEW(Record, text("%s", name), input, first ? text("%s", first) : NULL));
    for (size_t i = 0; i < length_of(all_signs) && input->cols >= LEAST_TELLING_COLUMNS; i++) {
        const char *signs = string_of(item_at(all_signs, i));
        if (signs && signs[strspn(signs, "0")]) /* any row of zeros has those */
            append(&collected->by_signs,
                   NEW(Record, signs_key(input->cols, signs), .input = input));
    }
}

/* Of a sorted list. */
static void forget_ambiguous(LIST(Record) records) {
    for (size_t first = 0, end = 0; first < arrlenu(records); first = end) {
        const Record one = *records[first];
        bool differ = false;
        for (const Record *other;
             end < arrlenu(records) && equal((other = records[end])->key, one.key); end++)
            differ |= other->input != one.input;
        for (size_t i = first; differ && i < end; i++)
            records[i]->input = NULL;
    }
}

const Statistics *read_collected(const Shard *shard, const Model *model, Weights weights) {
    const char *path = shard->file.path;
    Json *record = metadata_object(shard, STATISTICS_METADATA_KEY);
    if (!record)
        fail("%s: holds no statistics; mxcvt calibrate collects them", path);
    if (count_at(record, "version") > VERSION)
        fail("%s: written by a newer mxcvt, in version %zu; upgrade", path,
             count_at(record, "version"));

    Collected *collected =
        NEW(Collected, {shard, true, model, .find = find, .source = read_source(record)},
            .weights = weights, .buffers = new_buffers());
    collected->statistics.could_have_cache_ranges = count_at(record, "version") >= 2;
    LIST(Input) inputs = NULL;
    FOR_EACH (const Stored, tensor, shard->tensors) {
        if (ends_with(tensor->name, ".mean_squares"))
            append(&inputs, read_input(shard, tensor));
        collected->statistics.cache_ranges += ends_with(tensor->name, ".key_amax");
    }
    sort_by_name(inputs);
    FOR_EACH_MEMBER (weight, value_at(record, "weights")) {
        const char *name = string_at(weight.value, "input");
        Input *input = name ? find_named(inputs, name, "") : NULL;
        if (!input)
            fail("%s: lacks the input of %s; the file is damaged", path, weight.key);
        input->tokens = count_at(weight.value, "tokens");
        find_cache_ranges(input, shard, weight.key);
        add_weight(collected, weight.key, input, value_at(weight.value, "signs"));
    }
    release_json(record);
    sort_by_name(collected->by_name);
    sort_by_name(collected->by_signs);
    forget_ambiguous(collected->by_signs);
    return &collected->statistics;
}
