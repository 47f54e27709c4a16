/* Bands of rows and rows by index, in every format. */
#include <math.h>

#include "compare.h"
#include "formats.h"
#include "hostile.h"
#include "machine.h"
#include "oracle.h"

enum { MAX_INDICES = 40 };
typedef int64_t Indices[MAX_INDICES];

static bool is_tall(mxcvt_format f) { return f.block_rows > 1 && f.block_rows != MXCVT_WHOLE_AXIS; }

static mxcvt_rows any_rows(Indices indices, size_t rows, size_t count) {
    if (count <= rows && random_below(2))
        return (mxcvt_rows){random_below(rows - count + 1), .count = count};
    const size_t first = random_below(2) * random_below(rows);
    for (size_t i = 0; i < count; i++)
        indices[i] = (int64_t)random_below(rows - first);
    return (mxcvt_rows){first, count, .indices = indices};
}

static mxcvt_rows whole_blocks(size_t rows, size_t block) {
    const size_t first = random_below(rows) / block * block, count = (1 + random_below(2)) * block;
    return (mxcvt_rows){first, .count = first + count < rows ? count : rows - first};
}

static void *pick(const void *values, const mxcvt_rows *rows, size_t row_bytes, size_t pitch) {
    uint8_t *picked = calloc(rows->count * pitch + 1, 1);
    for (size_t i = 0; i < rows->count; i++)
        memcpy(picked + i * pitch, (const uint8_t *)values + nth_row(rows, i) * row_bytes,
               row_bytes);
    return picked;
}

/* With the model's scale of the whole tensor, and no dirt in its padding. */
static mxcvt_tensor noise_like(const mxcvt_tensor *model, mxcvt_format format, size_t rows) {
    mxcvt_tensor noise = new_tensor(format, rows, model->cols), clean = copy_of(&noise);
    fill_random(noise.data, noise.data_size);
    fill_random(noise.scales, noise.scales_size);
    oracle_repack(&clean, &noise);
    free_tensor(&noise);
    clean.tensor_scale = model->tensor_scale;
    if (format.block_rows == MXCVT_WHOLE_AXIS)
        memcpy(clean.scales, model->scales, model->scales_size);
    return clean;
}

static void write_rows(const mxcvt_tensor *whole, const void *values, mxcvt_type wide,
                       mxcvt_options options) {
    const bool given = options.scale_rule == MXCVT_SCALE_GIVEN;
    Indices indices;
    const mxcvt_rows rows = is_tall(whole->format) && !given
                                ? whole_blocks(whole->rows, whole->format.block_rows)
                                : any_rows(indices, whole->rows, random_below(MAX_INDICES));
    mxcvt_tensor tensor = noise_like(whole, whole->format, whole->rows);
    if (given)
        memcpy(tensor.scales, whole->scales, whole->scales_size);
    if (whole->format.scale != MXCVT_F16 && random_below(2)) /* f16's may be the least */
        options.amax = 0;
    options.row_stride = whole->cols + random_below(2) * random_below(9);
    const size_t item = oracle_bits(wide) / 8;
    void *src = pick(values, &rows, whole->cols * item, options.row_stride * item);
    compare_quantize_rows(&tensor, &rows, src, wide, whole, options);
    free(src);
    free_tensor(&tensor);
}

/* Any packing and scale layout that takes single rows of these blocks. */
static mxcvt_format another_order(mxcvt_format format, size_t cols) {
    mxcvt_tensor unused;
    if (is_tall(format) || random_below(2))
        format.block_rows = 1;
    do {
        format.packing = random_below(4);
        format.scale_layout = random_below(3);
    } while (mxcvt_tensor_init(&unused, &format, 1, cols) != MXCVT_OK);
    return format;
}

static void move_rows(const mxcvt_tensor *src) {
    Indices from_indices, to_indices;
    mxcvt_rows from = any_rows(from_indices, src->rows, random_below(MAX_INDICES));
    mxcvt_rows to = any_rows(to_indices, MAX_INDICES, from.count);
    mxcvt_format format = another_order(src->format, src->cols);
    size_t rows = MAX_INDICES;
    if (is_tall(src->format) && random_below(2)) {
        format = src->format;
        from = whole_blocks(src->rows, format.block_rows);
        to = (mxcvt_rows){format.block_rows, .count = from.count};
        rows = to.first + to.count;
    }
    mxcvt_tensor dst = noise_like(src, format, rows);
    compare_repack_rows(&dst, &to, src, &from);
    free_tensor(&dst);
}

static void try_rows(mxcvt_format format, size_t rows, size_t cols) {
    const mxcvt_type wide = random_source();
    mxcvt_options options = random_options(format);
    options.seed = random_bits();
    options.first_index = random_bits();
    options.amax = ldexpf(1.3F, (int)random_below(8) - 4);
    mxcvt_tensor whole = new_tensor(format, rows, fitting_cols(format, cols));
    void *values = calloc(rows * whole.cols + 1, sizeof(double));
    fill_awkward(values, wide, rows * whole.cols, format.element);
    if (options.scale_rule == MXCVT_SCALE_GIVEN) {
        mxcvt_tensor given = copy_of(&whole);
        give_scales(&given);
        oracle_repack(&whole, &given);
        free_tensor(&given);
    }
    oracle_quantize(&whole, values, wide, &options);

    write_rows(&whole, values, wide, options);
    move_rows(&whole);
    Indices indices;
    const mxcvt_rows read = any_rows(indices, rows, random_below(MAX_INDICES));
    options.row_stride = whole.cols + random_below(2) * random_below(9);
    compare_dequantize_rows(&whole, &read, wide == MXCVT_F64 ? MXCVT_F32 : wide, options);
    free(values);
    free_tensor(&whole);
}

TEST(short_rows_in_every_format) {
    const size_t step = getenv("MXCVT_TEST_QUICK") ? 5 : 1;
    for (size_t f = 0; f < format_count; f += step) {
        const size_t block = is_tall(formats[f]) ? formats[f].block_rows : 70;
        try_rows(formats[f], 1 + random_below(2 * block + 5), random_below(40));
        try_rows(formats[f], 1 + random_below(20), 32 * (1 + random_below(9)));
    }
}

TEST(rows_long_enough_for_fast_paths) {
    const size_t step = getenv("MXCVT_TEST_QUICK") ? 11 : 1;
    for (size_t f = 0; f < format_count; f += step) {
        const size_t cols = random_below(3) ? 64 * (8 + random_below(9)) : 512 + random_below(600);
        try_rows(formats[f], 1 + random_below(18), cols);
    }
    for (size_t f = 0; mxcvt_format_name(f); f++) {
        try_rows(named_format(mxcvt_format_name(f)), 3, 4160);
        for (size_t cols = 32; cols <= 128; cols += 32)
            try_rows(named_format(mxcvt_format_name(f)), 1 + random_below(40), cols);
    }
}

TEST(rows_written_one_at_a_time_make_the_whole_with_its_padding) {
    enum { ROWS = 133, COLS = 80 };
    static float values[ROWS][COLS];
    fill_awkward(values, MXCVT_F32, (size_t)ROWS * COLS, MXCVT_E2M1);
    for (int i = 0; i < 6; i++) {
        mxcvt_format format = named_format(i % 2 ? "nvfp4" : "mxfp8");
        format.scale_layout = i / 2;
        const mxcvt_options options = {MXCVT_ROUND_STOCHASTIC, .amax = 5};
        mxcvt_tensor whole = quantized(format, *values, ROWS, COLS, options);
        mxcvt_tensor written = new_tensor(format, ROWS, COLS), moved = copy_of(&written);
        written.tensor_scale = moved.tensor_scale = whole.tensor_scale;
        for (size_t n = 0; n < ROWS; n++) {
            const mxcvt_rows row = {n * 10 % ROWS, .count = 1};
            assert_ok(mxcvt_quantize_rows(&written, &row, values[row.first], MXCVT_F32, &options));
            assert_ok(mxcvt_repack_rows(&moved, &row, &whole, &row, NULL));
        }
        assert_memory_equal(written.data, whole.data, whole.data_size);
        assert_memory_equal(written.scales, whole.scales, whole.scales_size);
        assert_memory_equal(moved.scales, whole.scales, whole.scales_size);
        free_tensor(&whole);
        free_tensor(&written);
        free_tensor(&moved);
    }
}

/* Memory of which only the third of its 64 equal parts can be touched. */
static uint8_t *one_part_allowed(size_t size) {
    return mostly_forbidden(size, size / 64 * 2, size / 64 * 3);
}

TEST(other_rows_are_not_touched) {
    enum { PART = 65536, COLS = 96 };
    static float values[2 * COLS] = {1.5F}, restored[2 * COLS];
    const int64_t indices[] = {5, 40000};
    const mxcvt_rows picks[] = {{2 * PART + 127, .count = 2},
                                {2 * (size_t)PART, 2, .indices = indices}};
    for (int i = 0; i < 12; i++) {
        mxcvt_format format = named_format(i % 2 ? "nvfp4" : "mxfp4");
        format.scale_layout = i / 2 % 3;
        mxcvt_tensor t, two = new_tensor(format, 2, COLS);
        assert_ok(mxcvt_tensor_init(&t, &format, 64 * (size_t)PART, COLS));
        t.data = one_part_allowed(t.data_size);
        t.scales = one_part_allowed(t.scales_size);
        assert_ok(mxcvt_quantize_rows(&t, &picks[i / 6], values, MXCVT_F32, NULL));
        assert_ok(mxcvt_repack_rows(&two, NULL, &t, &picks[i / 6], NULL));
        assert_ok(mxcvt_repack_rows(&t, &picks[i / 6], &two, NULL, NULL));
        assert_ok(mxcvt_dequantize_rows(restored, MXCVT_F32, &t, &picks[i / 6], NULL));
        assert_memory_equal(restored, values, sizeof values);
        free_pages(t.data, t.data_size);
        free_pages(t.scales, t.scales_size);
        free_tensor(&two);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_rows_in_every_format),
        cmocka_unit_test(rows_long_enough_for_fast_paths),
        cmocka_unit_test(rows_written_one_at_a_time_make_the_whole_with_its_padding),
        cmocka_unit_test(other_rows_are_not_touched),
    };
    return cmocka_run_group_tests(tests, find_formats, NULL);
}
