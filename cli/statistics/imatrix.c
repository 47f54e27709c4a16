/* llama.cpp's importance matrices: for each weight, the sums of its inputs' squares. */
#include "statistics.h"

#include <stdlib.h>

#include "containers/imatrix_dat.h"
#include "models/gguf_names.h"
#include "support/message.h"

enum { LEAST_TOKENS = 32 }; /* as in the collector */

/* The older files have no counts. */
static size_t count_tokens(const Stored *counts, size_t matrix) {
    float count = LEAST_TOKENS;
    if (counts && counts->dtype->type == MXCVT_F32 && counts->size > 0)
        read_stored(counts, &count, sizeof count,
                    MIN(matrix, counts->size / sizeof count - 1) * sizeof count);
    return count > 0 ? (size_t)MIN(count, 1e9F) : 0;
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
    Tensors tensors = statistics->shard->tensors;
    const char *module = weight->module;
    const char *expert = expert_number(module);
    matrix = expert ? strtoul(expert, NULL, 10) : matrix;
    const Stored *sums = NULL, *counts = NULL;
    Texts names = gguf_names(statistics->model->catalog, module);
    FOR_EACH (const char, name, names) {
        if (!sums && (sums = find_named(tensors, name, ".weight" IMATRIX_SUMS)))
            counts = find_named(tensors, name, ".weight.counts");
    }
    if (sums && !fits(sums, weight, matrix, expert))
        refuse_statistics(statistics,
                          text("%s %s does not fit %s %s", sums->name, shape_text(&sums->shape),
                               weight->name, shape_text(&weight->shape)));
    release_list(names);
    HeadOrder order = {0};
    const size_t tokens = count_tokens(counts, matrix);
    if (!sums || tokens < LEAST_TOKENS ||
        (!statistics->model->gguf_settings && !find_head_order(statistics->model, weight, &order)))
        return NULL;
    return NEW(Input, sums->name, weight->cols, 0, sums,
               .first = matrix * weight->cols % shape_elements(&sums->shape), .order = order,
               .tokens = tokens);
}

/* The numbers of a language model's blocks. */
typedef struct Blocks {
    Set all;
    /* Those that predict further tokens. A converter may leave these out, and llama-imatrix need
     * not run them. */
    Set further;
} Blocks;

static void add_block(Blocks *blocks, const Catalog *catalog, const char *name) {
    char *stem = without_suffix(name, IMATRIX_SUMS), *module = module_of(stem);
    const char *number = first_number(module);
    char *key = start_of(number ? number : "", number ? strcspn(number, ".") : 0);
    if (is_block_projection(catalog, module))
        add_key(&blocks->all, key);
    else if (ends_with(module, ".eh_proj") && !strstr(module, "mtp"))
        add_key(&blocks->further, key);
    release(key);
    release(module);
    release(stem);
}

static bool has_block(Blocks blocks, const char *number) {
    return in_set(blocks.all, number) && !in_set(blocks.further, number);
}

static size_t count_blocks(Blocks blocks) {
    size_t count = 0;
    FOR_EACH_KEY (block, blocks.all)
        count = MAX(count, has_block(blocks, block->key) ? strtoul(block->key, NULL, 10) + 1 : 0);
    return count;
}

static const char *find_mismatch(const Shard *shard, const Model *model, Weights weights) {
    Blocks ours = {0}, theirs = {0};
    FOR_EACH (const Weight, weight, weights)
        add_block(&ours, model->catalog, weight->name);
    FOR_EACH (const Stored, tensor, shard->tensors)
        add_block(&theirs, model->catalog, tensor->name);
    const size_t count = count_blocks(ours),
                 further = MAX(model_count(model, "num_nextn_predict_layers"),
                               model_count(model, "mtp_num_hidden_layers"));
    if (count > 0 && count_blocks(theirs) > count + further)
        return text("it has %zu blocks, and this one %zu", count_blocks(theirs), count);
    FOR_EACH_KEY (block, ours.all) {
        if (has_block(ours, block->key) && !has_block(theirs, block->key))
            return text("it lacks block %s of this one's %zu", block->key, count);
    }
    return NULL;
}

const Statistics *read_imatrix(const Shard *shard, const Model *model, Weights weights) {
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
    return NEW(Statistics, shard, false, model, find,
               .mismatch = find_mismatch(shard, model, weights));
}
