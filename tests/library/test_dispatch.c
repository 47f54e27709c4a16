/* Which tier runs. With an argument, that is the tier MXCVT_ISA or the CPU should lead to. */
#include "cpu.h"
#include "dispatch.h"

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
        const Kernels *kernels;
        float amax = 0;
        const mxcvt_status status =
            mxcvt_amax(&amax, &(float){-2}, MXCVT_F32, 1, &(mxcvt_options){.isa = isa});
        assert_int_equal(status, mxcvt_isa_supported(isa) ? MXCVT_OK : MXCVT_ERROR_ISA);
        assert_true(amax == (status == MXCVT_OK ? 2 : 0));
        if (mxcvt_find_kernels(&kernels, isa) == MXCVT_OK)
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
        const Kernels *kernels;
        assert_ok(mxcvt_find_kernels(&kernels, isa));
        for (size_t i = 0; i < (size_t)3 * 2 * 8; i++) {
            const mxcvt_type wide = MXCVT_F32 + i % 3;
            const bool cast = i % 2;
            Codec codec = {&mxcvt_types[cast ? wide : MXCVT_E2M1], 4, ONE_BLOCK, .scaled = true};
            uint8_t *outputs[] = {plain, streamed + i / 6 * 8};
            for (size_t pass = 0; pass < 2; pass++, codec.stream = true) {
                if (cast)
                    kernels_for(kernels, MXCVT_F32)
                        ->cast[0](outputs[pass], src, COUNT, NULL, &codec);
                else
                    kernels_for(kernels, wide)->decode(outputs[pass], src, COUNT, factors, &codec);
            }
            end_streaming();
            assert_memory_equal(outputs[0], outputs[1], COUNT * wide_size(wide));
        }
    }
}

/* On a CPU that does choose them, the whole is streamed and its halves are not. */
TEST(a_large_output_equals_its_halves) {
    enum { COLS = 4096, ROWS = 2050, HALF = ROWS / 2 * COLS };
    static float whole[2 * HALF], half[HALF];
    mxcvt_options options = {0};
    FOR_EACH_TIER (isa)
        options.isa = isa;
    mxcvt_tensor t = new_tensor(named_format("mxfp4"), ROWS, COLS), part;
    fill_random(t.data, t.data_size);
    for (size_t i = 0; i < t.scales_size; i++)
        ((uint8_t *)t.scales)[i] = (uint8_t)(100 + i % 41);
    assert_ok(mxcvt_dequantize(whole, MXCVT_F32, &t, &options));
    assert_ok(mxcvt_tensor_init(&part, &t.format, ROWS / 2, COLS));
    for (size_t i = 0; i < 2; i++) {
        part.data = (char *)t.data + i * part.data_size;
        part.scales = (char *)t.scales + i * part.scales_size;
        assert_ok(mxcvt_dequantize(half, MXCVT_F32, &part, &options));
        assert_memory_equal(whole + i * HALF, half, sizeof half);
    }
    free_tensor(&t);
}

int main(int argc, char **argv) {
    expected_default = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_needs_the_operating_system_too),
        cmocka_unit_test(a_forced_tier_runs_or_is_an_error),
        cmocka_unit_test(the_default_is_the_best_or_the_one_named),
        cmocka_unit_test(streaming_stores_write_the_same_bytes),
        cmocka_unit_test(a_large_output_equals_its_halves),
    };
    return cmocka_run_group_tests(tests, report_tiers, NULL);
}
