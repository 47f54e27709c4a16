# Sourced by scripts/test: the stage that gives this release what was written for the first.

# Its C tests, compiled against its header. Three take a value that now has a meaning for an unknown one.
run_first_c_tests() (
    cd "$work/first-source"
    sed -i 's/o.scale_rule = 8,/o.scale_rule = 99,/' tests/library/test_errors.c
    sed -i 's/mxcvt_type_name(from); from++/from <= MXCVT_E8M0; from++/' tests/library/test_exhaustive.c
    sed -i 's/assert_int_equal(format_count, ACCEPTED_FORMATS)/assert_true(format_count >= ACCEPTED_FORMATS)/' tests/library/test_formats.c
    local test built=$work/native/src
    for test in tests/{library,frozen}/test_*.c; do
        local library=(-L"$built" -Wl,-rpath,"$built" -lmxcvt)
        case $test in
        *dispatch.c) continue ;; # which is written against private headers
        *threads.c) library=("$built/libmxcvt.a" $(pkg-config --silence-errors --libs libcpuid || true) -Wl,--wrap=pthread_create) ;;
        esac
        cc -O2 -std=c11 -D_GNU_SOURCE -DUSUAL_FRAMES=1 -DVECTORS_DIR='"tests/vectors"' -Iinclude -Itests/library "$test" \
            tests/library/{compare,hostile,oracle_*,support}.c "${library[@]}" -lcmocka -lm -pthread
        MXCVT_TEST_QUICK=1 quietly ./a.out
        echo "$test passed"
    done
)

stage_compatible() {
    need git libjansson-dev time
    has_release first || return 0
    build_native
    build_release first first-command -Dcli=enabled -Dportable=disabled
    run_first_c_tests
    enter_venv tests/requirements.txt
    local outdated
    mapfile -t outdated < <(sed -n 's/^tests/--deselect=&/p' tests/compatible/outdated.txt)
    (cd "$work/first-source" && pytest -q -n auto --maxprocesses 4 --disable-warnings "${outdated[@]}")
    MXCVT_FIRST_COMMAND=$work/first-command/cli/mxcvt pytest -q -n auto --maxprocesses 4 tests/compatible
}
