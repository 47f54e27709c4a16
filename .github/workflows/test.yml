name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: debian:12
    timeout-minutes: 60
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD" && scripts/test --all

  cross:
    strategy:
      fail-fast: false
      matrix:
        system: [windows, macos]
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 60
    steps:
      - run: apt-get update -qq && apt-get install -y -qq git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD" && scripts/test ${{ matrix.system }}

  windows:
    runs-on: windows-2025
    timeout-minutes: 30
    defaults:
      run:
        shell: msys2 {0}
    steps:
      - uses: actions/checkout@v4
      - uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          install: diffutils
          pacboy: gcc:p meson:p pkgconf:p json-c:p libyaml:p stb:p cmocka:p
      - run: meson setup build -Dcli=enabled -Dtests=enabled && meson test -C build --print-errorlogs

  macos:
    runs-on: macos-15
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: brew install meson pkgconf json-c libyaml cmocka
      - run: git clone --depth 1 https://github.com/nothings/stb "$RUNNER_TEMP/stb" && echo "CPATH=$RUNNER_TEMP/stb" >>"$GITHUB_ENV"
      - run: meson setup build -Dcli=enabled -Dtests=enabled && meson test -C build --print-errorlogs
        env:
          MXCVT_TEST_TIERS: scalar neon
      - run: |
          python3 -m venv venv && venv/bin/pip install .
          venv/bin/python -c 'import mxcvt, numpy; assert mxcvt.dequantize(mxcvt.quantize(numpy.float32([5.5]), "mxfp4")) == 6'
