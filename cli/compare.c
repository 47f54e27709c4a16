/* mxcvt compare: the error of one checkpoint's weights against another's. */
#include <math.h>
#include <pthread.h>

#include "commands.h"
#include "layouts/checkpoint.h"
#include "statistics/outputs.h"
#include "support/message.h"
#include "support/progress.h"

enum { LANES = 8 }; /* independent sums, which the compiler can vectorise */

typedef struct Error {
    double signal, noise, largest; /* the last two are infinite if a NaN or an Inf differs */
} Error;

typedef struct Pair {
    Task task;
    const Weight *a, *b;
    Grid grid;
    Error error;
    LIST(Probe) probes;  /* with --calibration, for each matrix that has statistics */
    OutputError outputs; /* their sum, or all zero */
} Pair;

static void add_error(Error *sum, Error error) {
    *sum = (Error){sum->signal + error.signal, sum->noise + error.noise,
                   MAX(sum->largest, error.largest)};
}

static Error element_error(double a, double b) {
    return (Error){a * a, (a - b) * (a - b), fabs(a - b)};
}

static Error measure(const float *a, const float *b, size_t count) {
    double signal[LANES] = {0}, noise[LANES] = {0}, largest[LANES] = {0};
    size_t done = 0;
    for (; done + LANES <= count; done += LANES) {
        for (size_t i = 0; i < LANES; i++) {
            const Error error = element_error(a[done + i], b[done + i]);
            signal[i] += error.signal;
            noise[i] += error.noise;
            largest[i] = MAX(largest[i], error.largest);
        }
    }
    Error sum = {0};
    for (size_t i = 0; i < LANES; i++)
        add_error(&sum, (Error){signal[i], noise[i], largest[i]});
    if (!isfinite(sum.noise)) {
        sum = (Error){0};
        done = 0;
    }
    for (size_t i = done; i < count; i++) {
        if (isfinite(a[i]) && isfinite(b[i]))
            add_error(&sum, element_error(a[i], b[i]));
        else if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i])))
            add_error(&sum, (Error){0, INFINITY, INFINITY});
    }
    return sum;
}

static void compare_piece(void *subject, size_t piece, Buffers *buffers) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    Pair *pair = subject;
    const Window window = grid_piece(&pair->grid, piece);
    read_window(pair->a, window, dense(buffers->values, MXCVT_F32, window), buffers);
    read_window(pair->b, window, dense(buffers->other_values, MXCVT_F32, window), buffers);
    const Error error =
        measure(buffers->values, buffers->other_values, window.rows.count * window.cols.count);
    pthread_mutex_lock(&lock);
    add_error(&pair->error, error);
    pthread_mutex_unlock(&lock);
}

/* ---- Pairing the weights ---- */

static const char *obstacle(const Weight *a, const Weight *b) {
    if (!b)
        return "only in A";
    if (!same_shape(&a->shape, &b->shape))
        return text("%s in A but %s in B", shape_text(&a->shape), shape_text(&b->shape));
    return has_values(a->dtype) && has_values(b->dtype)
               ? NULL
               : text("of type %s", (has_values(a->dtype) ? b : a)->dtype->name);
}

/* Fills `left_out` with name -> reason. */
static LIST(Pair) make_pairs(const Checkpoint *first, const Checkpoint *second, Json *left_out) {
    Weights of_first = unstacked_weights(first), of_second = unstacked_weights(second),
            as = split_stacks(&first->model, of_first, of_second, NULL),
            bs = split_stacks(&second->model, of_second, of_first, NULL);
    LIST(Pair) pairs = NULL;
    FOR_EACH (const Weight, a, as) {
        const Weight *b = find_named(bs, a->name, "");
        if (obstacle(a, b)) {
            put(left_out, a->name, new_string(obstacle(a, b)));
            continue;
        }
        Pair *pair = NEW(Pair, .a = a, .b = b);
        pair->grid = weight_grid(a->view == AS_STORED ? b : a, a->rows, a->cols,
                                 MAX(row_grain(a->encoded), row_grain(b->encoded)));
        pair->task = (Task){compare_piece, pair, pair->grid.pieces,
                            (double)bytes_for(a->dtype, a->rows * a->cols)};
        append(&pairs, pair);
    }
    FOR_EACH (const Weight, b, bs) {
        if (!find_named(as, b->name, ""))
            put(left_out, b->name, new_string("only in B"));
    }
    return pairs;
}

/* ---- The error of outputs ---- */

static void add_probes(Pair *pair, const Statistics *statistics, bool swaps) {
    const Weight *a = swaps ? transposed(pair->a) : pair->a,
                 *b = swaps ? transposed(pair->b) : pair->b;
    for (size_t matrix = 0; a->cols <= MAX_CALIBRATED_COLS && matrix < count_matrices(a);
         matrix++) {
        const Input *input = statistics->find(statistics, a, matrix);
        if (input)
            append(&pair->probes, NEW(Probe, .weight = a, matrix, input, .other = b));
    }
}

static void find_inputs(LIST(Pair) pairs, const Statistics *statistics) {
    bool has_any = false;
    FOR_EACH (Pair, pair, pairs) {
        if (pair->a->shape.rank < 2)
            continue;
        /* Some weights lie as [in, out]. If neither is quantized, only the statistics tell. */
        const Scheme *scheme = (pair->b->encoded->scheme ? pair->b : pair->a)->encoded->scheme;
        const bool swaps = scheme && scheme->transposed;
        add_probes(pair, statistics, swaps);
        if (!pair->probes)
            add_probes(pair, statistics, !swaps);
        has_any |= pair->probes != NULL;
    }
    if (statistics->mismatch || !has_any)
        refuse_statistics(statistics, statistics->mismatch ? statistics->mismatch
                                                           : "they fit none of the weights");
}

static void compare_outputs(LIST(Pair) pairs, size_t threads) {
    LIST(Probe) probes = NULL;
    FOR_EACH (const Pair, pair, pairs) {
        FOR_EACH (Probe, probe,
                  pair->error.noise > 0 && isfinite(pair->error.noise) ? pair->probes : NULL)
            append(&probes, probe);
    }
    measure_outputs(probes, threads);
    FOR_EACH (Pair, pair, pairs) {
        FOR_EACH (const Probe, probe, pair->probes) {
            const double tokens = (double)MAX(probe->input->tokens, 1); /* of one expert */
            pair->outputs.noise += tokens * probe->error.noise;
            pair->outputs.signal += tokens * probe->error.signal;
            pair->outputs.typical_signal += tokens * probe->error.typical_signal;
        }
    }
}

/* ---- Reporting ---- */

static double decibels(double signal, double noise) {
    return noise > 0 ? 10 * log10(signal / noise) : INFINITY;
}

static double snr(Error error) { return decibels(error.signal, error.noise); }
static double output_snr(OutputError error) { return decibels(error.signal, error.noise); }
static double typical_snr(OutputError error) { return decibels(error.typical_signal, error.noise); }

/* A NaN or an Inf is worse than any error of outputs. */
static double rank_by_outputs(const Pair *pair) {
    return isfinite(pair->error.noise) ? typical_snr(pair->outputs) : -INFINITY;
}

static int worst_first(const void *a, const void *b) {
    const Pair *x = a, *y = b;
    const bool by_outputs = rank_by_outputs(x) != rank_by_outputs(y);
    const double p = by_outputs ? rank_by_outputs(x) : snr(x->error),
                 q = by_outputs ? rank_by_outputs(y) : snr(y->error);
    return p != q ? (p < q ? -1 : 1) : strcmp(x->a->name, y->a->name);
}

/* A figure that is not finite is null. */
static Json *with_error(Json *object, Error error) {
    put(object, "snr_db", new_real(snr(error)));
    return put(object, "max_error", new_real(error.largest));
}

static Json *pair_json(const Pair *pair, bool has_outputs) {
    Json *object = with_error(OBJECT(MEMBER("name", new_string(pair->a->name))), pair->error);
    if (has_outputs) {
        put(object, "output_snr_db", new_real(output_snr(pair->outputs)));
        put(object, "typical_output_snr_db", new_real(typical_snr(pair->outputs)));
    }
    return object;
}

static void say_error(const char *margin, const char *name, Error error, OutputError outputs) {
    say("%s%8.2f  %10.4g  %s",
        outputs.noise > 0 ? text("%12.2f  %12.2f  ", typical_snr(outputs), output_snr(outputs))
                          : margin,
        snr(error), error.largest, name);
}

static void report(LIST(Pair) pairs, Json *left_out, const Options *options) {
    const bool as_json = options->json;
    /* For the columns about outputs, in the rows that lack them. */
    const char *margin = text("%*s", options->calibration ? 28 : 0, "");
    Error overall = {0}, changed = {0};
    size_t identical = 0;
    Json *tensors = new_array();
    if (!as_json)
        say("%s%8s  %10s  %s", options->calibration ? "typical (dB)  outputs (dB)  " : "",
            "SNR (dB)", "max error", "tensor");
    FOR_EACH (const Pair, pair, pairs) {
        add_error(&overall, pair->error);
        if (pair->error.noise == 0)
            identical++;
        else
            add_error(&changed, pair->error);
        if (as_json)
            push(tensors, pair_json(pair, options->calibration));
        else if (pair->error.noise != 0)
            say_error(margin, pair->a->name, pair->error, pair->outputs);
    }
    if (as_json) {
        print_json(OBJECT(MEMBER("overall", with_error(new_object(), overall)),
                          MEMBER("changed", with_error(new_object(), changed)),
                          MEMBER("tensors", tensors), MEMBER("not_compared", left_out)));
        return;
    }
    FOR_EACH_MEMBER (reason, left_out)
        say("%s%20s  %s: %s", margin, "not compared", reason.key, string_of(reason.value));
    if (identical < arrlenu(pairs))
        say_error(margin, text("(the %zu that differ)", arrlenu(pairs) - identical), changed,
                  (OutputError){0});
    say_error(margin, text("(overall, with %zu identical)", identical), overall, (OutputError){0});
}

void run_compare(const Options *options) {
    const Checkpoint *a = open_checkpoint(options->paths[0], options->catalog),
                     *b = open_checkpoint(options->paths[1], options->catalog);
    Json *left_out = new_object();
    LIST(Pair) pairs = make_pairs(a, b, left_out);
    if (arrlenu(pairs) == 0)
        fail("%s and %s share no float tensor of the same name and shape", a->files.path,
             b->files.path);
    if (options->calibration) {
        Weights weights = NULL;
        FOR_EACH (const Pair, pair, pairs)
            append(&weights, pair->a);
        find_inputs(pairs, open_statistics(options->calibration, &a->model, weights));
    }

    double bytes = 0;
    LIST(Task) tasks = NULL;
    FOR_EACH (Pair, pair, pairs) {
        bytes += pair->task.bytes;
        append(&tasks, &pair->task);
    }
    begin_progress(bytes, false);
    run_tasks(tasks, options->threads);
    end_progress();
    if (options->calibration)
        compare_outputs(pairs, options->threads);
    sort(pairs, worst_first);
    report(pairs, left_out, options);
}
