#include "imatrix.h"

#include <stdlib.h>

#include "containers/imatrix_dat.h"
#include "heads.h"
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
    HeadOrder order = {0};
    if (!sums || !saw_enough(counts, matrix) ||
        (!statistics->model->gguf_settings && !find_head_order(statistics->model, weight, &order)))
        return NULL;
    return NEW(Input, sums->name, weight->cols, 0, sums,
               .first = matrix * weight->cols % shape_elements(&sums->shape), .order = order);
}

/* The numbers of the language model's blocks, as keys, without those that predict further tokens:
 * a converter may leave these out, and llama-imatrix need not run them. */
static Json *find_blocks(const List *named) {
    Json *blocks = new_object(), *further = new_object();
    FOR_EACH (const char *, name, *named) {
        char *stem = without_suffix(*name, IMATRIX_SUMS), *module = module_of(stem);
        const char *number = first_number(module);
        char *key = start_of(number ? number : "", number ? strcspn(number, ".") : 0);
        if (is_block_projection(module))
            put(blocks, key, NULL);
        else if (ends_with(module, ".eh_proj") && !strstr(module, "mtp"))
            put(further, key, NULL);
        release(key);
        release(module);
        release(stem);
    }
    FOR_EACH_MEMBER (block, further)
        remove_key(blocks, block.key);
    return blocks;
}

static size_t count_blocks(const Json *blocks) {
    size_t count = 0;
    FOR_EACH_MEMBER (block, blocks)
        count = MAX(count, strtoul(block.key, NULL, 10) + 1);
    return count;
}

static const char *find_mismatch(const Shard *shard, const Model *model, const List *weights) {
    const Json *ours = find_blocks(weights), *theirs = find_blocks(&shard->tensors);
    const size_t further = MAX(count_of(model_setting(model->config, "num_nextn_predict_layers")),
                               count_of(model_setting(model->config, "mtp_num_hidden_layers")));
    if (length_of(ours) > 0 && count_blocks(theirs) > count_blocks(ours) + further)
        return text("it has %zu blocks, and this one %zu", count_blocks(theirs),
                    count_blocks(ours));
    FOR_EACH_MEMBER (block, ours) {
        if (!has_key(theirs, block.key))
            return text("it lacks block %s of this one's %zu", block.key, count_blocks(ours));
    }
    return NULL;
}

const Statistics *read_imatrix(const Shard *shard, const Model *model, const List *weights) {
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
    return NEW(Statistics, shard, false, model, find, find_mismatch(shard, model, weights));
}
