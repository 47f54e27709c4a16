/* Threads, inside the library and around it. */
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "hostile.h"
#include "machine.h"

/* The library's own file takes the place of its copy in the archive, with one name changed. */
#define mxcvt_start_thread really_start_thread
#include SYSTEM_SOURCE // NOLINT(bugprone-suspicious-include)
#undef mxcvt_start_thread

enum { ROWS = 1559, COLS = 4128, COUNT = ROWS * COLS };

static uint16_t weights[COUNT], decoded[2][COUNT];
static atomic_int threads_started, threads_allowed = INT_MAX;

bool mxcvt_start_thread(Thread *thread);

bool mxcvt_start_thread(Thread *thread) {
    if (threads_started >= threads_allowed)
        return false;
    threads_started++;
    return really_start_thread(thread);
}

enum { CALIBRATED_COLS = 1000, RANK = 4 };
static mxcvt_calibration *calibration; /* for nvfp4 */

static int make_calibration(void **state) {
    (void)state;
    static float mean_squares[CALIBRATED_COLS], factors[CALIBRATED_COLS * RANK];
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        factors[i] = random_normal();
        mean_squares[i / RANK] += 1.5F * factors[i] * factors[i];
    }
    const mxcvt_format format = named_format("nvfp4");
    return (int)mxcvt_calibration_create(&calibration, &format, CALIBRATED_COLS, mean_squares,
                                         factors, RANK);
}

static int make_weights(void **state) {
    (void)state;
    /* Some are subnormal, which shows up a thread in the wrong floating-point mode. */
    for (size_t i = 0; i < COUNT; i++)
        weights[i] =
            (uint16_t)((random_bits() >> 40 & 0x807f) | (i / 128 % 97 ? 0x3c00 + i % 0x300 : 0));
    return 0;
}

static void *first_call(void *absent) {
    uint8_t code = 0;
    for (--*(atomic_int *)absent; *(atomic_int *)absent > 0;)
        sched_yield();
    const bool right = !mxcvt_convert(&code, MXCVT_E4M3, &(float){1}, MXCVT_F32, 1, NULL) &&
                       code == 0x38 && *mxcvt_cpu_name();
    return right ? absent : NULL;
}

/* Must run before anything else calls the library. */
TEST(many_first_calls_at_once) {
    pthread_t threads[16];
    atomic_int absent = COUNT_OF(threads);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, first_call, &absent), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

/* Returns how many threads the quantizing call started. */
static int check_against_one_thread(mxcvt_format format, size_t cols, mxcvt_options options) {
    mxcvt_tensor t[2];
    int started = 0;
    for (int alone = 0; alone < 2; alone++, options.threads = 1) {
        t[alone] = new_tensor(format, COUNT / cols, cols);
        threads_started = 0;
        enter_hostile_fp_mode();
        const mxcvt_status status = mxcvt_quantize(&t[alone], weights, MXCVT_BF16, &options);
        started += threads_started;
        const mxcvt_status reverse =
            mxcvt_dequantize(decoded[alone], MXCVT_BF16, &t[alone], &options);
        leave_hostile_fp_mode();
        assert_true(status == MXCVT_OK && reverse == MXCVT_OK);
    }
    assert_true(t[0].tensor_scale == t[1].tensor_scale);
    assert_true(memcmp(t[0].data, t[1].data, t[0].data_size) == 0);
    assert_true(memcmp(t[0].scales, t[1].scales, t[0].scales_size) == 0);
    assert_true(memcmp(decoded[0], decoded[1], t[0].rows * cols * 2) == 0);
    free_tensor(&t[0]);
    free_tensor(&t[1]);
    return started;
}

TEST(any_thread_count_gives_the_same_bytes) {
    for (size_t f = 0; mxcvt_format_name(f); f++) {
        mxcvt_format format = named_format(mxcvt_format_name(f));
        format.scale_layout = format.scale == MXCVT_E8M0 ? f % 3 : 0;
        const mxcvt_options options = {.rounding = f % 3,
                                       .threads = (uint32_t[]){2, 3, UINT32_MAX}[f / 2 % 3]};
        assert_true(check_against_one_thread(format, (size_t[]){COLS, 4101, 75, COUNT}[f % 4],
                                             options) >= 1);
    }
}

typedef struct Loan {
    size_t calls, most_parts;
} Loan;

typedef struct Range {
    mxcvt_task *task;
    void *argument;
    size_t begin, end;
} Range;

static void *run_range(void *argument) {
    const Range *range = argument;
    range->task(range->argument, range->begin, range->end);
    return NULL;
}

/* Another thread takes the first third at once, in the hostile floating-point mode that it inherits
 * or else the default. This one takes an empty range, and then the rest one by one, backwards. */
static void lend_threads(void *context, size_t count, mxcvt_task *task, void *argument) {
    Loan *loan = context;
    loan->calls++;
    loan->most_parts = count > loan->most_parts ? count : loan->most_parts;
    pthread_t other;
    Range first = {task, argument, 0, count / 3};
    if (pthread_create(&other, NULL, run_range, &first) != 0)
        abort();
    task(argument, count, count);
    for (size_t end = count; end > first.end; end--)
        task(argument, end - 1, end);
    pthread_join(other, NULL);
}

TEST(a_lent_pool_gives_the_same_bytes_and_starts_no_thread) {
    for (size_t f = 0; mxcvt_format_name(f); f++) {
        Loan loan = {0};
        const mxcvt_pool pool = {lend_threads, .context = &loan};
        const mxcvt_options options = {.rounding = f % 3, .threads = f % 2 * 7, .pool = &pool};
        assert_int_equal(check_against_one_thread(named_format(mxcvt_format_name(f)),
                                                  (size_t[]){COLS, 4101, 75}[f % 3], options),
                         0);
        assert_in_range(loan.calls, 2, 3); /* each way, and to find a tensor's amax */
        assert_in_range(loan.most_parts, 7, options.threads ? 7 : COUNT >> 17);
    }
}

TEST(a_pool_is_left_alone_for_little_work_and_for_writing_by_indices) {
    static int64_t indices[ROWS];
    Loan loan = {0};
    const mxcvt_pool pool = {lend_threads, .context = &loan};
    const mxcvt_options options = {.pool = &pool};
    mxcvt_tensor t = new_tensor(named_format("mxfp4"), ROWS, COLS);
    assert_ok(mxcvt_quantize_rows(&t, &(mxcvt_rows){0, ROWS, .indices = indices}, weights,
                                  MXCVT_BF16, &options));
    assert_ok(mxcvt_quantize_rows(&t, &(mxcvt_rows){.count = 63}, weights, MXCVT_BF16, &options));
    assert_int_equal(loan.calls, 0);
    assert_ok(mxcvt_quantize_rows(&t, &(mxcvt_rows){.count = 64}, weights, MXCVT_BF16, &options));
    assert_int_equal(loan.calls, 1);
    free_tensor(&t);
}

TEST(flat_arrays_too) {
    float amax;
    for (uint32_t i = 0; i < 2; i++)
        assert_ok(mxcvt_convert(decoded[i], MXCVT_E3M2, weights, MXCVT_BF16, COUNT - 1,
                                &(mxcvt_options){MXCVT_ROUND_STOCHASTIC, .threads = 3 * i}));
    assert_true(memcmp(decoded[0], decoded[1], COUNT / 4 * 3) == 0);

    memset(decoded, 0, sizeof decoded);
    decoded[1][COUNT - 1] = 0xc000;
    threads_started = 0;
    assert_ok(
        mxcvt_amax(&amax, decoded, MXCVT_BF16, (size_t)2 * COUNT, &(mxcvt_options){.threads = 2}));
    assert_true(amax == 2);
    assert_int_equal(threads_started, 1);
}

TEST(gathered_rows_too_but_not_scattered_ones) {
    static int64_t indices[ROWS];
    for (size_t i = 0; i < ROWS; i++)
        indices[i] = (int64_t)random_below(ROWS);
    const mxcvt_rows rows = {0, ROWS, .indices = indices};
    mxcvt_tensor t = new_tensor(named_format("mxfp4"), ROWS, COLS);
    threads_started = 0;
    assert_ok(mxcvt_quantize_rows(&t, &rows, weights, MXCVT_BF16, &(mxcvt_options){.threads = 3}));
    assert_int_equal(threads_started, 0);
    for (uint32_t i = 0; i < 2; i++)
        assert_ok(mxcvt_dequantize_rows(decoded[i], MXCVT_BF16, &t, &rows,
                                        &(mxcvt_options){.threads = 3 * i}));
    assert_int_equal(threads_started, 2);
    assert_true(memcmp(decoded[0], decoded[1], sizeof decoded[0]) == 0);
    free_tensor(&t);
}

TEST(calibrated_rounding_too) {
    mxcvt_tensor t[2];
    threads_started = 0;
    for (uint32_t i = 0; i < 2; i++) {
        t[i] = new_tensor(named_format("nvfp4"), 401, CALIBRATED_COLS);
        assert_ok(mxcvt_quantize_calibrated(&t[i], weights, MXCVT_BF16, calibration,
                                            &(mxcvt_options){.threads = 3 * i}));
    }
    assert_int_equal(threads_started, 2);
    assert_true(memcmp(t[0].data, t[1].data, t[0].data_size) == 0);
    assert_true(memcmp(t[0].scales, t[1].scales, t[0].scales_size) == 0);
    free_tensor(&t[0]);
    free_tensor(&t[1]);
}

TEST(work_is_done_when_threads_cannot_start) {
    for (int allowed = 0; allowed < 2; allowed++) {
        threads_allowed = allowed;
        assert_int_equal(
            check_against_one_thread(named_format("mxfp4"), COLS, (mxcvt_options){.threads = 3}),
            allowed);
    }
    threads_allowed = INT_MAX;
}

static void *convert_again(void *options) {
    const bool same = !mxcvt_convert(decoded[1], MXCVT_E4M3, weights, MXCVT_BF16, COUNT, options) &&
                      memcmp(decoded[0], decoded[1], COUNT) == 0;
    return same ? options : NULL;
}

TEST(a_forked_child_can_use_threads) {
    mxcvt_options options = {.threads = 2};
    assert_ok(mxcvt_convert(decoded[0], MXCVT_E4M3, weights, MXCVT_BF16, COUNT, &options));
    call_in_a_forked_child(convert_again, &options);
}

static void *use_the_deepest_paths(void *tensor) {
    int failed = 0;
    FOR_EACH_TIER (isa) {
        const mxcvt_options options = {.isa = isa, .scale_rule = MXCVT_SCALE_SEARCH};
        failed |= mxcvt_quantize(tensor, weights, MXCVT_BF16, &options) ||
                  mxcvt_dequantize(decoded, MXCVT_BF16, tensor, &options) ||
                  mxcvt_convert(decoded, MXCVT_BF16, weights, MXCVT_E4M3, 20000, &options) ||
                  mxcvt_convert(decoded, MXCVT_E2M1, weights, MXCVT_F16, 5000, &options) ||
                  mxcvt_quantize_rows(tensor, NULL, weights, MXCVT_BF16, &options) ||
                  mxcvt_dequantize(decoded, MXCVT_F32, tensor, &options) ||
                  mxcvt_convert(decoded, MXCVT_E2M1, weights, MXCVT_E4M3, 5000, &options);
    }
    return failed ? NULL : tensor;
}

static void *round_with_feedback(void *tensor) {
    int failed = 0;
    FOR_EACH_TIER (isa)
        failed |= (int)mxcvt_quantize_calibrated(tensor, weights, MXCVT_BF16, calibration,
                                                 &(mxcvt_options){.isa = isa});
    return failed ? NULL : tensor;
}

static void assert_stack_within(size_t limit, Calls *calls) {
#if !USUAL_FRAMES
    print_message("skipped: only an optimised build without sanitizers has the usual frames\n");
    skip();
#endif
    mxcvt_tensor t = new_tensor(named_format("nvfp4"), 20, CALIBRATED_COLS);
    assert_in_range(stack_used_by(calls, &t), 1, limit);
    free_tensor(&t);
}

TEST(a_call_needs_under_32_kib_of_stack) { assert_stack_within(32 << 10, use_the_deepest_paths); }
TEST(a_calibrated_one_needs_under_48) { assert_stack_within(48 << 10, round_with_feedback); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_first_calls_at_once),
        cmocka_unit_test(any_thread_count_gives_the_same_bytes),
        cmocka_unit_test(a_lent_pool_gives_the_same_bytes_and_starts_no_thread),
        cmocka_unit_test(a_pool_is_left_alone_for_little_work_and_for_writing_by_indices),
        cmocka_unit_test(flat_arrays_too),
        cmocka_unit_test(gathered_rows_too_but_not_scattered_ones),
        cmocka_unit_test_setup(calibrated_rounding_too, make_calibration),
        cmocka_unit_test(work_is_done_when_threads_cannot_start),
        cmocka_unit_test(a_forked_child_can_use_threads),
        cmocka_unit_test(a_call_needs_under_32_kib_of_stack),
        cmocka_unit_test(a_calibrated_one_needs_under_48),
    };
    return cmocka_run_group_tests(tests, make_weights, NULL);
}
