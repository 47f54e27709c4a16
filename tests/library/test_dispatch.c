/* Which tier runs. With an argument, that is the tier MXCVT_ISA or the CPU should lead to. */
#include "driver/driver.h"
#include "driver/output.h"

#undef COUNT_OF
#include "hostile.h"

static const char *expected_default;

TEST(x86_needs_the_operating_system_too) {
    const uint32_t leaf1 = 0x7ffafbff, leaf7 = 0xd19f4fbb, osxsave = 1U << 27;
    const unsigned avx2 = CPU_AVX2, avx512 = CPU_AVX512;
    const uint32_t skylake = 0x8, cascade_lake = 0x808, zen4 = 0x405f4e;
    assert_int_equal(mxcvt_x86_features(leaf1, leaf7, zen4, 0xe7), avx2 | avx512 | CPU_AVX512ICL);
    assert_int_equal(mxcvt_x86_features(leaf1, leaf7, skylake, 0xe7), avx2 | avx512);
    assert_int_equal(mxcvt_x86_features(leaf1, leaf7, cascade_lake, 0xe7), avx2 | avx512);
    assert_int_equal(mxcvt_x86_features(leaf1, leaf7, zen4, 7), avx2);
    assert_int_equal(mxcvt_x86_features(leaf1, leaf7, zen4, 3), 0);
    assert_int_equal(mxcvt_x86_features(leaf1 & ~osxsave, leaf7, zen4, 0xe7), 0);
    assert_int_equal(mxcvt_x86_features(leaf1 & ~(1U << 29), leaf7, zen4, 0xe7), 0);
    assert_int_equal(mxcvt_x86_features(leaf1, leaf7 & ~(1U << 30), zen4, 0xe7), avx2);
}

TEST(a_forced_tier_runs_or_is_an_error) {
    for (mxcvt_isa isa = MXCVT_ISA_SCALAR; mxcvt_isa_name(isa); isa++) {
        const Kernels *kernels = mxcvt_machine()->usable[isa];
        float amax = 0;
        const mxcvt_status status =
            mxcvt_amax(&amax, &(float){-2}, MXCVT_F32, 1, &(mxcvt_options){.isa = isa});
        assert_int_equal(status, mxcvt_isa_supported(isa) ? MXCVT_OK : MXCVT_ERROR_ISA);
        assert_true(amax == (status == MXCVT_OK ? 2 : 0));
        if (kernels)
            assert_int_equal(kernels->isa, isa);
    }
}

TEST(the_default_is_the_best_or_the_one_named) {
    mxcvt_isa best = MXCVT_ISA_SCALAR;
    FOR_EACH_TIER (isa)
        best = isa;
    assert_string_equal(mxcvt_isa_name(mxcvt_default_isa()),
                        expected_default ? expected_default : mxcvt_isa_name(best));

    uint8_t code;
    assert_int_equal(mxcvt_convert(&code, MXCVT_E4M3, &(float){1}, MXCVT_F32, 1, NULL),
                     mxcvt_default_isa() == MXCVT_ISA_AUTO ? MXCVT_ERROR_ISA_ENVIRONMENT
                                                           : MXCVT_OK);
    assert_true(strlen(mxcvt_cpu_name()) > 0);
}

/* Only some CPUs choose streaming stores, so the kernels are asked for them directly. */
TEST(streaming_stores_write_the_same_bytes) {
    enum { COUNT = 256 };
    _Alignas(64) uint8_t src[4 * COUNT], plain[4 * COUNT], streamed[4 * COUNT + 64];
    const float factors[SLACK] = {0.5F};
    fill_random(src, sizeof src);
    FOR_EACH_TIER (isa) {
        const Kernels *kernels = mxcvt_machine()->usable[isa];
        for (size_t i = 0; i < (size_t)3 * 2 * 8; i++) {
            const mxcvt_type wide = MXCVT_F32 + i % 3;
            const bool cast = i % 2;
            Codec codec = {&mxcvt_types[cast ? wide : MXCVT_E2M1], 4, ONE_BLOCK, .scaled = true};
            uint8_t *outputs[] = {plain, streamed + i / 6 * 8};
            for (size_t pass = 0; pass < 2; pass++, codec.stream = true) {
                if (cast)
                    kernels_for(kernels, MXCVT_F32)
                        ->cast[0](outputs[pass], src, COUNT, NULL, NULL, &codec);
                else
                    kernels_for(kernels, wide)->decode(outputs[pass], src, COUNT, factors, &codec);
            }
            end_streaming();
            assert_memory_equal(outputs[0], outputs[1], COUNT * wide_size(wide));
        }
    }
}

/* Spans of every size, some of which follow each other. */
TEST(streaming_from_the_buffer_writes_just_its_spans) {
    enum { SIZE = 1 << 16 };
    static uint8_t expected[SIZE];
    memset(expected, 0, SIZE);
    const Plane plane = {guarded_copy(0, expected, SIZE), 1, .bits = 8};
    Sink out;
    const Kernels *kernels =
        mxcvt_machine()->usable[mxcvt_default_isa() ? MXCVT_ISA_AUTO : MXCVT_ISA_SCALAR];
    open_output(&out, &plane, STREAMED_FROM_BUFFER, kernels);
    for (size_t at = 0; at + STAGE_BYTES <= SIZE; at += random_below(3) ? 0 : random_below(100)) {
        const Span span = {
            .row = at, .rows = 1, .cols = 1 + random_below(random_below(8) ? 130 : STAGE_BYTES)};
        fill_random(expected + at, span.cols);
        memcpy(begin_write(&out, &span), expected + at, span.cols);
        end_write(&out, &span);
        at += span.cols;
    }
    close_output(&out);
    assert_memory_equal(plane.base, expected, SIZE);
    assert_canaries();
}

/* On a CPU that does choose them, the whole is streamed, and its halves are not. */
static void compare_with_halves(size_t cols, size_t offset, const mxcvt_options *options) {
    enum { ROWS = 8200 };
    const size_t count = ROWS * cols;
    mxcvt_tensor t = new_tensor(named_format("mxfp8"), ROWS, cols),
                 half = new_tensor(t.format, ROWS / 2, cols);
    uint16_t *whole = malloc(3 * count + offset), *wide = whole + offset / 2, *part = wide + count;
    uint8_t *codes = malloc(count + offset);
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)t.data)[i] = (uint8_t)(i * i % 251) & 0xf7;
    for (size_t i = 0; i < t.scales_size; i++)
        ((uint8_t *)t.scales)[i] = (uint8_t)(110 + i % 11);
    assert_ok(mxcvt_dequantize(wide, MXCVT_BF16, &t, options));
    for (size_t i = 0; i < 2; i++) {
        memcpy(half.data, (uint8_t *)t.data + i * half.data_size, half.data_size);
        memcpy(half.scales, (uint8_t *)t.scales + i * half.scales_size, half.scales_size);
        assert_ok(mxcvt_dequantize(part, MXCVT_BF16, &half, options));
        assert_true(memcmp(wide + i * count / 2, part, count) == 0);
    }
    mxcvt_tensor moved = t;
    moved.data = codes + offset;
    assert_ok(mxcvt_quantize(&moved, wide, MXCVT_BF16, options));
    for (size_t i = 0; i < 2; i++) {
        assert_ok(mxcvt_quantize(&half, wide + i * count / 2, MXCVT_BF16, options));
        assert_true(memcmp(codes + offset + i * half.data_size, half.data, half.data_size) == 0);
    }
    free(codes);
    free(whole);
    free_tensor(&half);
    free_tensor(&t);
}

TEST(a_large_output_equals_its_halves) {
    if (!mxcvt_machine()->cpu.prefers_streaming || expected_default) {
        print_message(
            "skipped: large outputs, as this CPU does not stream them or a tier is forced\n");
        skip();
    }
    const mxcvt_options options = {.threads = 2};
    compare_with_halves(4096, 0, &options);
    compare_with_halves(4096, 2, &options);
    compare_with_halves(4100, 0, &options);
}

int main(int argc, char **argv) {
    expected_default = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_needs_the_operating_system_too),
        cmocka_unit_test(a_forced_tier_runs_or_is_an_error),
        cmocka_unit_test(the_default_is_the_best_or_the_one_named),
        cmocka_unit_test(streaming_stores_write_the_same_bytes),
        cmocka_unit_test(streaming_from_the_buffer_writes_just_its_spans),
        cmocka_unit_test(a_large_output_equals_its_halves),
    };
    return cmocka_run_group_tests(tests, report_tiers, NULL);
}
