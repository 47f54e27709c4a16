/* f32 casts against the results recorded on a GPU: both sides of every run's edge, or, given a
 * tier's name as the argument, all 2^32 inputs on that tier. */
#include <stdio.h>

#include "oracle.h"

enum { TABLES = 7, MAX_RUNS = 300, BATCH = 1 << 14, SKIPPED = 77 };

typedef struct Table {
    mxcvt_type type;
    mxcvt_overflow overflow;
    size_t runs;
    uint64_t first[MAX_RUNS + 1];
    uint32_t code[MAX_RUNS];
} Table;

static Table tables[TABLES];
static mxcvt_isa swept_tier;

static int read_tables(void **state) {
    FILE *file = fopen(VECTORS_DIR "/f32_runs.txt", "r");
    if (!file) {
        print_error("cannot open the GPU's results in %s\n", VECTORS_DIR);
        return -1;
    }
    char line[100], type[20], mode[20];
    for (Table *t = tables; t < tables + TABLES; t++) {
        assert_non_null(fgets(line, sizeof line, file));
        assert_int_equal(sscanf(line, "table %19s %19s", type, mode), 2);
        t->runs = strtoul(strrchr(line, ' '), NULL, 10);
        assert_in_range(t->runs, 1, MAX_RUNS);
        while (strcmp(mxcvt_type_name(t->type), type) != 0)
            t->type++;
        t->overflow =
            strcmp(mode, "saturate") == 0 ? MXCVT_OVERFLOW_SATURATE : MXCVT_OVERFLOW_NONFINITE;
        for (size_t i = 0; i < t->runs; i++) {
            char *rest;
            assert_non_null(fgets(line, sizeof line, file));
            t->first[i] = strtoul(line, &rest, 16);
            t->code[i] = (uint32_t)strtoul(rest, NULL, 16);
        }
        t->first[t->runs] = 1ULL << 32;
    }
    assert_null(fgets(line, sizeof line, file));
    fclose(file);
    return report_tiers(state);
}

/* Checks up to BATCH consecutive inputs, all in one run. */
static void check_inputs(const Table *t, size_t run, uint64_t first, size_t count, mxcvt_isa isa) {
    static uint32_t inputs[BATCH];
    static uint8_t codes[BATCH];
    for (size_t i = 0; i < count; i++)
        inputs[i] = (uint32_t)(first + i);
    mxcvt_tensor out;
    assert_ok(
        mxcvt_tensor_init(&out, &(mxcvt_format){t->type, .packing = MXCVT_PACK_BYTES}, 1, count));
    out.data = codes;
    assert_ok(mxcvt_quantize(&out, inputs, MXCVT_F32,
                             &(mxcvt_options){.overflow = t->overflow, .isa = isa}));

    /* The GPU drops a NaN's sign, and the library keeps it. */
    const uint32_t code = t->code[run], sign_bit = 1U << (oracle_bits(t->type) - 1);
    uint32_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong |= codes[i] ^ (inputs[i] > 0xff800000 ? code | sign_bit : code);
    if (wrong)
        fail_msg("%s to %s: not all of the %zu inputs from %08x give %02x", mxcvt_isa_name(isa),
                 mxcvt_type_name(t->type), count, inputs[0], code);
}

TEST(both_sides_of_every_edge) {
    FOR_EACH_TIER (isa) {
        for (const Table *t = tables; t < tables + TABLES; t++) {
            for (size_t run = 0; run < t->runs; run++) {
                check_inputs(t, run, t->first[run], 70, isa);
                check_inputs(t, run, t->first[run + 1] - 70, 70, isa);
            }
        }
    }
}

TEST(every_input) {
    for (const Table *t = tables; t < tables + TABLES; t++) {
        for (size_t run = 0; run < t->runs; run++) {
            const uint64_t end = t->first[run + 1];
            for (uint64_t first = t->first[run]; first < end; first += BATCH)
                check_inputs(t, run, first, end - first < BATCH ? end - first : BATCH, swept_tier);
        }
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest edges[] = {cmocka_unit_test(both_sides_of_every_edge)};
    const struct CMUnitTest sweep[] = {cmocka_unit_test(every_input)};
    if (argc < 2)
        return cmocka_run_group_tests(edges, read_tables, NULL);
    FOR_EACH_TIER (isa) {
        swept_tier = isa;
        if (strcmp(argv[1], mxcvt_isa_name(isa)) == 0)
            return cmocka_run_group_tests(sweep, read_tables, NULL);
    }
    printf("skipped: %s cannot run here\n", argv[1]);
    return SKIPPED;
}
