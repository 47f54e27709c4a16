/* mxcvt compare: the error of one checkpoint's weights against another's. */
#include <math.h>
#include <pthread.h>

#include "commands.h"
#include "layouts/checkpoint.h"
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

/* ---- Reporting ---- */

static double decibels(Error error) {
    return error.noise == 0 ? INFINITY : 10 * log10(error.signal / error.noise);
}

static int worst_first(const void *a, const void *b) {
    const Pair *x = a, *y = b;
    const double p = decibels(x->error), q = decibels(y->error);
    return p != q ? (p < q ? -1 : 1) : strcmp(x->a->name, y->a->name);
}

/* A figure that is not finite is null. */
static Json *with_error(Json *object, Error error) {
    put(object, "snr_db", new_real(decibels(error)));
    return put(object, "max_error", new_real(error.largest));
}

static void say_error(const char *name, Error error) {
    say("%8.2f  %10.4g  %s", decibels(error), error.largest, name);
}

static void report(LIST(Pair) pairs, Json *left_out, bool as_json) {
    Error overall = {0}, changed = {0};
    size_t identical = 0;
    Json *tensors = new_array();
    if (!as_json)
        say("%8s  %10s  %s", "SNR (dB)", "max error", "tensor");
    FOR_EACH (const Pair, pair, pairs) {
        add_error(&overall, pair->error);
        if (pair->error.noise == 0)
            identical++;
        else
            add_error(&changed, pair->error);
        if (as_json)
            push(tensors,
                 with_error(OBJECT(MEMBER("name", new_string(pair->a->name))), pair->error));
        else if (pair->error.noise != 0)
            say_error(pair->a->name, pair->error);
    }
    if (as_json) {
        print_json(OBJECT(MEMBER("overall", with_error(new_object(), overall)),
                          MEMBER("changed", with_error(new_object(), changed)),
                          MEMBER("tensors", tensors), MEMBER("not_compared", left_out)));
        return;
    }
    FOR_EACH_MEMBER (reason, left_out)
        say("%20s  %s: %s", "not compared", reason.key, string_of(reason.value));
    if (identical < arrlenu(pairs))
        say_error(text("(the %zu that differ)", arrlenu(pairs) - identical), changed);
    say_error(text("(overall, with %zu identical)", identical), overall);
}

void run_compare(const Options *options) {
    const Checkpoint *a = open_checkpoint(options->paths[0], options->catalog),
                     *b = open_checkpoint(options->paths[1], options->catalog);
    Json *left_out = new_object();
    LIST(Pair) pairs = make_pairs(a, b, left_out);
    if (arrlenu(pairs) == 0)
        fail("%s and %s share no float tensor of the same name and shape", a->files.path,
             b->files.path);

    double bytes = 0;
    LIST(Task) tasks = NULL;
    FOR_EACH (Pair, pair, pairs) {
        bytes += pair->task.bytes;
        append(&tasks, &pair->task);
    }
    begin_progress(bytes);
    run_tasks(tasks, options->threads);
    end_progress();
    sort(pairs, worst_first);
    report(pairs, left_out, options->json);
}
