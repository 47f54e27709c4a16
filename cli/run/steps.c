#include "steps.h"

#include <math.h>
#include <stdatomic.h>

#include "support/message.h"
#include "tables.h"
#include "weights/codes.h"
#include "weights/q8_0.h"
#include "write_behind.h"

enum {
    COPY_PIECE = 1 << 18,
    LARGEST_NVFP4 = 6 * 448,
    E8M0_BIAS = 127,
    /* A tensor-level scale takes two passes. In batches, the second finds its input cached. */
    BATCH_BYTES = 1 << 27,
};

typedef struct Job {
    Task task;
    Step *step;
    Grid grid;
    size_t first_row;     /* of the grid, which may be one matrix of a stack */
    const Tables *tables; /* or NULL */
} Job;

double step_bytes(const Step *step) {
    const Weight *weight = step->entry.source;
    const Encoded *source = weight->encoded;
    if (weight->view == AS_STORED)
        return (double)encoded_size(source);
    const double bits =
        source->scheme ? 8.0 * (double)source->whole.row_bytes / (double)MAX(source->whole.cols, 1)
                       : weight->dtype->bits;
    return (double)(weight->rows * weight->cols) * bits / 8;
}

/* ---- Pieces ---- */

static void copy_piece(void *subject, size_t piece, Buffers *buffers) {
    const Step *step = ((const Job *)subject)->step;
    const uint64_t offset = piece * COPY_PIECE,
                   size = MIN(step->entry.out.data->size - offset, COPY_PIECE);
    read_stored(step->entry.source->encoded->data, buffers->values, size, offset);
    write_stored(step->entry.out.data, buffers->values, size, offset);
}

/* A cast to a narrower type would turn such a value into Inf, or clip it. */
static void check_range(const Step *step, Window window, Buffers *buffers) {
    const Weight *weight = step->entry.source;
    const Dtype *dtype = step->entry.out.data->dtype;
    float amax, rounded;
    uint32_t narrow;
    read_window(weight, window, dense(buffers->values, MXCVT_F32, window), buffers);
    check(
        mxcvt_amax(&amax, buffers->values, MXCVT_F32, window.rows.count * window.cols.count, NULL),
        weight->name);
    check(mxcvt_convert(&narrow, dtype->type, &amax, MXCVT_F32, 1,
                        &(mxcvt_options){.overflow = MXCVT_OVERFLOW_NONFINITE}),
          weight->name);
    cast(&rounded, MXCVT_F32, &narrow, dtype->type, 1);
    if (isfinite(amax) && !isfinite(rounded))
        fail("%s: %s holds %g, which is too large for the reference's %s; use --format and "
             "--layout in place of --like",
             step->home->shard->file.path, weight->name, amax, dtype->name);
}

static void decode_piece(void *subject, size_t piece, Buffers *buffers) {
    const Job *job = subject;
    const Step *step = job->step;
    const Window window = grid_piece(&job->grid, piece);
    const mxcvt_type type = step->entry.out.data->dtype->type;
    const mxcvt_type was = step->entry.source->dtype->type;
    if (!is_quantized(step->entry.source) && is_wide(was) && was != type && type != MXCVT_F32)
        check_range(step, window, buffers);
    read_window(step->entry.source, window,
                dense(buffers->values, is_fp8(type) ? MXCVT_F32 : type, window), buffers);
    if (is_fp8(type))
        cast(buffers->data, type, buffers->values, MXCVT_F32,
             window.rows.count * window.cols.count);
    move_plain(step->entry.out.data, step->entry.source->cols, window,
               is_fp8(type) ? buffers->data : buffers->values, WRITE);
}

/* What is quantized again is decoded exactly. */
static mxcvt_type exact_type(const Weight *weight) {
    bool is_plain = !is_coded(weight) && !is_bare_fp8(weight);
    FOR_EACH (const Weight, part, weight->parts)
        is_plain = is_plain && exact_type(part) == weight->dtype->type;
    return is_plain && (!weight->base || exact_type(weight->base) == weight->dtype->type)
               ? weight->dtype->type
               : MXCVT_F32;
}

/* The window may reach into the output's padding, which reads as zero. */
static void load_piece(const Weight *weight, Window window, Buffers *buffers) {
    const Strided values = dense(buffers->values, exact_type(weight), window);
    if (window.rows.first + window.rows.count > weight->rows ||
        window.cols.first + window.cols.count > weight->cols) {
        memset(buffers->values, 0, window.rows.count * window.cols.count * sizeof(float));
        window.rows.count = MIN(window.rows.count, weight->rows - window.rows.first);
        window.cols.count = MIN(window.cols.count, weight->cols - window.cols.first);
    }
    read_window(weight, window, values, buffers);
}

static float finite_amax(const Weight *weight, Window window, const void *values, mxcvt_type type) {
    float amax;
    check(mxcvt_amax(&amax, values, type, window.rows.count * window.cols.count, NULL),
          weight->name);
    if (!isfinite(amax))
        fail("%s: %s holds NaN or Inf; repair it, or leave it out with --skip",
             weight->encoded->data->shard->file.path, weight->name);
    return amax;
}

static void measure_piece(void *subject, size_t piece, Buffers *buffers) {
    const Job *job = subject;
    const Window window = grid_piece(&job->grid, piece);
    const Weight *weight = job->step->entry.source;
    load_piece(weight, window, buffers);
    const float amax = finite_amax(weight, window, buffers->values, exact_type(weight));
    float seen = atomic_load(&job->step->amax);
    while (amax > seen && !atomic_compare_exchange_weak(&job->step->amax, &seen, amax))
        continue;
}

/* Under a tensor scale that is a power of two, nvfp4's search meets mxfp4's own scale, or one as
 * exact. The least is taken that leaves the largest block a scale of 2^8. */
static mxcvt_options shared_options(const Step *step) {
    mxcvt_options options = {.amax = step->amax};
    bool has_mxfp4 = step->keeps_values;
    for (const Step *other = step->next_fused; other != step; other = other->next_fused) {
        options.amax = fmaxf(options.amax, other->amax);
        has_mxfp4 |= other->keeps_values;
    }
    int exponent;
    const bool is_past_six = frexpf(options.amax, &exponent) > 0.75F; /* 6 * 2^8 is 0.75 * 2^11 */
    if (has_mxfp4)
        options.tensor_scale = ldexpf(1, MAX(exponent - 11 + is_past_six, -120));
    return options;
}

/* nvfp4 in a layout without a tensor scale has only its block scales to reach a weight's values. */
static void do_without_tensor_scale(mxcvt_options *options, const Step *step, float amax) {
    if (amax > LARGEST_NVFP4)
        fail("%s: %s holds %g, and nvfp4 without a tensor scale ends at %d; leave it out with "
             "--skip",
             step->home->shard->file.path, step->entry.name, amax, LARGEST_NVFP4);
    options->tensor_scale = 1;
    if (options->scale_rule == MXCVT_SCALE_SEARCH)
        options->scale_rule = MXCVT_SCALE_SEARCH_SUBNORMAL;
}

/* Wide scales that are powers of two: those of the library's E8M0, within the wide type's normal
 * range, or for f16 its whole range. */
static void encode_under_powers_of_two(mxcvt_tensor *tensor, const void *values, mxcvt_type type,
                                       const char *name) {
    const bool is_f16 = tensor->format.scale == MXCVT_F16;
    const uint8_t least = is_f16 ? E8M0_BIAS - 24 : 1, most = is_f16 ? E8M0_BIAS + 15 : 254;
    mxcvt_format format = tensor->format;
    format.scale = MXCVT_E8M0;
    mxcvt_tensor narrow;
    check(mxcvt_tensor_init(&narrow, &format, tensor->rows, tensor->cols), name);
    uint8_t *codes = narrow.scales = allocate(narrow.scales_size);
    narrow.data = tensor->data;
    check(mxcvt_quantize(&narrow, values, type, &(mxcvt_options){.scale_rule = MXCVT_SCALE_RCEIL}),
          name);
    bool is_clamped = false;
    for (size_t i = 0; i < narrow.scales_size; i++) {
        is_clamped |= codes[i] < least || codes[i] > most;
        codes[i] = MIN(MAX(codes[i], least), most);
    }
    if (is_clamped)
        check(mxcvt_quantize(&narrow, values, type,
                             &(mxcvt_options){.scale_rule = MXCVT_SCALE_GIVEN}),
              name);
    cast(tensor->scales, tensor->format.scale, codes, MXCVT_E8M0, narrow.scales_size);
    release(codes);
}

static void encode_window(const Job *job, Window window, mxcvt_tensor *tensor, Buffers *buffers) {
    const Step *step = job->step;
    const Encoded *out = &step->entry.out;
    const mxcvt_type type = exact_type(step->entry.source);
    load_piece(step->entry.source, window, buffers);
    const float amax = step->measured
                           ? step->amax
                           : finite_amax(step->entry.source, window, buffers->values, type);

    if (step->method.scale_rule == MXCVT_SCALE_RCEIL && is_wide(tensor->format.scale)) {
        encode_under_powers_of_two(tensor, buffers->values, type, step->entry.name);
        return;
    }
    mxcvt_options options = shared_options(step);
    options.scale_rule = job->tables ? MXCVT_SCALE_SEARCH : step->method.scale_rule;
    if (has_format(out->scheme, "nvfp4") && !out->tensor_scale)
        do_without_tensor_scale(&options, step, amax);
    check(job->tables ? mxcvt_quantize_calibrated(tensor, buffers->values, type,
                                                  job->tables->calibration, &options)
                      : mxcvt_quantize(tensor, buffers->values, type, &options),
          step->entry.name);
}

/* Feedback needs whole rows. Where the buffer of values holds too few, they are done in parts. */
static void encode_long_rows(const Job *job, Window window, mxcvt_tensor *tensor,
                             Buffers *buffers) {
    const size_t fitting = MAX_PIECE / window.cols.count,
                 most = fitting < BAND_ROWS ? fitting : round_down(fitting, BAND_ROWS);
    mxcvt_tensor plain = in_plain_order(tensor, buffers->other_values, NULL);
    plain.scales = allocate(plain.scales_size);
    for (size_t row = 0; row < window.rows.count; row += most) {
        const Range rows = {window.rows.first + row, MIN(window.rows.count - row, most), 1};
        mxcvt_tensor part;
        check(mxcvt_tensor_init(&part, &plain.format, rows.count, plain.cols),
              job->step->entry.name);
        part.data = (char *)plain.data + row * plain.row_bytes;
        part.scales = (char *)plain.scales + row * plain.scale_cols;
        encode_window(job, (Window){rows, window.cols}, &part, buffers);
        plain.tensor_scale = part.tensor_scale;
    }
    check(mxcvt_repack(tensor, &plain, NULL), job->step->entry.name);
    release(plain.scales);
}

static void encode_piece(void *subject, size_t piece, Buffers *buffers) {
    const Job *job = subject;
    const Encoded *out = &job->step->entry.out;
    Window window = grid_piece(&job->grid, piece);
    window.rows.first += job->first_row;
    mxcvt_tensor tensor = window_tensor(out, window, buffers->data, buffers->scales);
    (window.rows.count * window.cols.count > MAX_PIECE ? encode_long_rows : encode_window)(
        job, window, &tensor, buffers);
    move_quantized(out, window, &tensor, WRITE);
    for (size_t i = 0; piece == 0 && job->first_row == 0 && i < count_tensor_scales(out); i++)
        store_tensor_scale(out, i,
                           out->scheme->divisor ? 1 / tensor.tensor_scale : tensor.tensor_scale);
}

static void encode_q8_0_piece(void *subject, size_t piece, Buffers *buffers) {
    const Job *job = subject;
    const Entry *entry = &job->step->entry;
    const Window window = grid_piece(&job->grid, piece);
    read_window(entry->source, window, dense(buffers->values, MXCVT_F32, window), buffers);
    const float amax = finite_amax(entry->source, window, buffers->values, MXCVT_F32);
    if (amax >= Q8_0_OVERFLOW)
        fail("%s: %s holds %g, which is too large for %s; leave it out with --skip",
             job->step->home->shard->file.path, entry->name, amax, Q8_0);
    write_q8_0(entry->out.data, window, buffers);
}

static void move_piece(void *subject, size_t piece, Buffers *buffers) {
    const Job *job = subject;
    const Entry *entry = &job->step->entry;
    const Encoded *out = &entry->out;
    const Window window = grid_piece(&job->grid, piece);
    mxcvt_tensor tensor = window_tensor(out, window, buffers->data, buffers->scales),
                 plain = in_plain_order(&tensor, buffers->values, buffers->other_values);
    const bool is_unscaled = has_format(out->scheme, "nvfp4") && !out->tensor_scale;
    const float shifted = is_unscaled ? 1 : job->step->method.tensor_scale;
    read_codes(entry->source, window, shifted, &plain, buffers);
    check(mxcvt_repack(&tensor, &plain, NULL), entry->name);
    move_quantized(out, window, &tensor, WRITE);
    const bool divides = out->scheme->divisor;
    for (size_t i = 0; piece == 0 && i < count_tensor_scales(out); i++)
        store_tensor_scale(out, i,
                           !shifted  ? tensor_scale_at(entry->source, i * out->matrix_rows, divides)
                           : divides ? 1 / shifted
                                     : shifted);
}

/* ---- Batches ---- */

static void add_job(LIST(Task) *jobs, Step *step, Work *work) {
    const Weight *weight = step->entry.source;
    const Encoded *out = &step->entry.out;
    Job *job = NEW(Job, .step = step);
    job->grid = work == move_piece ? moving_grid(weight, out)
                : out->scheme
                    ? weight_grid(weight, out->whole.rows, out->whole.cols, row_grain(out))
                    : weight_grid(weight, weight->rows, weight->cols, 1);
    job->task = (Task){
        work, job, work == copy_piece ? divide_up(out->data->size, COPY_PIECE) : job->grid.pieces,
        work == measure_piece ? 0 : step_bytes(step)};
    append(jobs, &job->task);
}

typedef struct Batch {
    const PlannedShard *shard;
    size_t threads;
    LIST(Task) measuring, writing;
    TableCache cache;
    double bytes;
} Batch;

static void run_jobs(LIST(Task) *jobs, size_t threads) {
    if (*jobs)
        run_tasks(*jobs, threads);
    release_list(*jobs); /* a job begins with its task */
    *jobs = NULL;
}

static void run_batch(Batch *batch) {
    run_jobs(&batch->measuring, batch->threads);
    make_tables(&batch->cache, batch->threads);
    run_jobs(&batch->writing, batch->threads);
    clear_tables(&batch->cache);
    if (batch->bytes >= BATCH_BYTES)
        flush_in_background(&batch->shard->shard.file);
    batch->bytes = 0;
}

static void add_calibrated_jobs(Batch *batch, Step *step) {
    const Encoded *out = &step->entry.out;
    const size_t rows = out->whole.rows / arrlenu(step->inputs);
    FOR_EACH (const Input, input, step->inputs) {
        Job *job = NEW(Job, .step = step, .first_row = input_index * rows);
        while (input && !(job->tables = request_tables(&batch->cache, input, &out->whole)))
            run_batch(batch);
        job->grid = uncut(
            weight_grid(step->entry.source, rows, out->whole.cols, MAX(row_grain(out), BAND_ROWS)));
        job->task = (Task){encode_piece, job, job->grid.pieces,
                           step_bytes(step) / (double)arrlenu(step->inputs)};
        append(&batch->writing, &job->task);
    }
}

static bool needs_amax(const Step *step) {
    const Encoded *out = &step->entry.out;
    return step->method.action == ENCODE &&
           (out->tensor_scale || out->whole.format.block_rows == MXCVT_WHOLE_AXIS);
}

static Work *work_for(const Step *step) {
    static Work *const works[] = {
        [COPY] = copy_piece, [DECODE] = decode_piece, [ENCODE] = encode_piece, [MOVE] = move_piece};
    if (step->entry.out.scheme && has_format(step->entry.out.scheme, Q8_0))
        return moves(step) ? copy_piece : encode_q8_0_piece;
    return works[step->method.action];
}

void run_steps(const PlannedShard *shard, size_t threads) {
    Batch batch = {shard, .threads = threads};
    FOR_EACH (Step, step, shard->steps) {
        for (Step *member = step; needs_amax(step) && !member->measured;
             member = member->next_fused) {
            member->measured = true;
            add_job(&batch.measuring, member, measure_piece);
        }
        if (arrlenu(step->inputs) > 0)
            add_calibrated_jobs(&batch, step);
        else
            add_job(&batch.writing, step, work_for(step));
        batch.bytes += step_bytes(step);
        if (batch.bytes >= BATCH_BYTES || step_index + 1 == arrlenu(shard->steps))
            run_batch(&batch);
    }
    FOR_EACH (const Stored, tensor, shard->shard.tensors) {
        if (tensor->content)
            write_stored(tensor, tensor->content, tensor->size, 0);
    }
    await_flush();
}
