#include "imatrix.h"

#include <stdlib.h>

#include "containers/imatrix_dat.h"
#include "models/gguf_names.h"
#include "models/names.h"
#include "support/message.h"

enum { LEAST_TOKENS = 32 }; /* as in the collector */

/* The older files have no counts. */
static bool saw_enough(const Stored *counts, size_t matrix) {
    float count = LEAST_TOKENS;
    if (counts && counts->dtype->type == MXCVT_F32 && counts->size > 0)
        read_stored(counts, &count, sizeof count,
                    MIN(matrix, counts->size / sizeof count - 1) * sizeof count);
    return count >= LEAST_TOKENS;
}

/* A single row of sums serves all of a stack. */
static bool fits(const Stored *sums, const Weight *weight, size_t matrix, bool is_expert) {
    const size_t count = shape_elements(&sums->shape), matrices = count / weight->cols;
    if (count % weight->cols != 0 ||
        (sums->shard->gguf && sums->shape.dims[sums->shape.rank - 1] != weight->cols))
        return false;
    return is_expert ? matrix < matrices
                     : matrices == 1 || matrices == weight->rows / matrix_rows_of(weight);
}

static const Input *find(const Statistics *statistics, const Weight *weight, size_t matrix) {
    const List *tensors = &statistics->shard->tensors;
    char *module = module_of(weight->name);
    const char *expert = expert_number(module);
    matrix = expert ? strtoul(expert, NULL, 10) : matrix;
    const Stored *sums = NULL, *counts = NULL;
    List names = gguf_names(module);
    FOR_EACH (const char, name, names) {
        if (!sums && (sums = find_named(tensors, name, ".weight" IMATRIX_SUMS)))
            counts = find_named(tensors, name, ".weight.counts");
    }
    if (sums && !fits(sums, weight, matrix, expert))
        refuse_statistics(statistics,
                          text("%s %s does not fit %s %s", sums->name, shape_text(&sums->shape),
                               weight->name, shape_text(&weight->shape)));
    release_list(&names);
    release(module);
    if (!sums || !saw_enough(counts, matrix))
        return NULL;
    return NEW(Input, sums->name, weight->cols, 0, sums,
               .first = matrix * weight->cols % shape_elements(&sums->shape));
}

static size_t count_blocks(const List *named) {
    size_t blocks = 0;
    FOR_EACH (const char *, name, *named) {
        const char *number = first_number(*name);
        blocks = MAX(blocks, number ? strtoul(number, NULL, 10) + 1 : 0);
    }
    return blocks;
}

const Statistics *read_imatrix(const Shard *shard, const List *weights) {
    const Statistics *statistics = NEW(Statistics, shard, false, find);
    bool has_sums = false;
    FOR_EACH (const Stored, tensor, shard->tensors) {
        if (!ends_with(tensor->name, IMATRIX_SUMS))
            continue;
        has_sums = true;
        if (tensor->dtype->type != MXCVT_F32 || tensor->shape.rank == 0 || tensor->size == 0)
            fail("%s: %s is not a matrix of F32; the file is damaged", shard->file.path,
                 tensor->name);
    }
    if (!has_sums)
        fail("%s: is GGUF, but no importance matrix; llama-imatrix makes those", shard->file.path);
    if (count_blocks(&shard->tensors) > count_blocks(weights))
        refuse_statistics(statistics, text("it has %zu blocks, and this one %zu",
                                           count_blocks(&shard->tensors), count_blocks(weights)));
    return statistics;
}
