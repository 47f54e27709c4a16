/* Every operation on every tier, in the cache and in memory, beside memcpy. The cases come from
 * asking the library what it accepts. Names are operation/from/to/variant/tier/elements:
 *
 *     build/bench/kernels --benchmark_filter='(memcpy/bf16|quantize/bf16/mxfp4/nearest).*67108864'
 *
 * With --benchmark_filter=^slot/ it times single kernels instead; see slots.c.
 */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "harness.h"
#include "sample.h"
#include "slots.h"

enum { LARGEST = 64 << 20, COLS = 4096 };
static const size_t sizes[] = {32, 64 << 10, LARGEST};
static void *input, *output, *scales;

typedef struct Case {
    mxcvt_type from, to;
    size_t count;
    mxcvt_tensor tensor;
    mxcvt_options options;
} Case;

static bool is_source(mxcvt_type type) { return type <= MXCVT_BF16 || type == MXCVT_F64; }

static void fill_input(const void *argument) {
    const Case *c = argument;
    fill_sample(input, c->from == MXCVT_E8M0 ? MXCVT_E4M3 : c->from, c->count);
    memset(scales, 0x3e, c->count / 2); /* an ordinary scale, as an f32 or as bytes */
}

#define STEP(name, call)                                                                           \
    static void name(const void *argument) {                                                       \
        Case *c = (Case *)argument;                                                                \
        call;                                                                                      \
    }

STEP(copy, memcpy(output, input, c->count / 8 * type_bits(c->from)))
STEP(quantize, require(mxcvt_quantize(&c->tensor, input, c->from, &c->options)))
STEP(fill_tensor, fill_input(c); quantize(c))
STEP(dequantize, require(mxcvt_dequantize(input, c->from, &c->tensor, &c->options)))
STEP(convert, require(mxcvt_convert(output, c->to, input, c->from, c->count, &c->options)))
STEP(amax, require(mxcvt_amax(output, input, c->from, c->count, &c->options)))
STEP(pk8_encode,
     require(mxcvt_pk8_encode(output, c->to, input, c->from, c->count, scales, NULL, &c->options)))
STEP(pk8_decode,
     require(mxcvt_pk8_decode(output, c->to, input, c->from, c->count, scales, 0, &c->options)))

static void add(const char *operation, const char *from, const char *to, const char *variant,
                BenchStep *run, Case c) {
    char name[128];
    snprintf(name, sizeof name, "%s/%s/%s/%s/%s/%zu", operation, from, to, variant,
             mxcvt_isa_name(c.options.isa), c.count);
    bench_add(name, run == dequantize ? fill_tensor : fill_input, run,
              memcpy(new_buffer(sizeof c), &c, sizeof c), c.count);
}

static const struct {
    const char *name;
    mxcvt_rounding rounding;
    mxcvt_scale_rule rule;
} variants[] = {
    {"nearest", MXCVT_ROUND_NEAREST, MXCVT_SCALE_DEFAULT},
    {"zero", MXCVT_ROUND_ZERO, MXCVT_SCALE_DEFAULT},
    {"stochastic", MXCVT_ROUND_STOCHASTIC, MXCVT_SCALE_DEFAULT},
    {"search", MXCVT_ROUND_NEAREST, MXCVT_SCALE_SEARCH},
};

static void add_format(const char *name, Case c) {
    const size_t cols = c.count < COLS ? c.count : COLS;
    mxcvt_format format;
    require(mxcvt_format_from_name(&format, name));
    require(mxcvt_tensor_init(&c.tensor, &format, c.count / cols, cols));
    c.tensor.data = output;
    c.tensor.scales = scales;
    if (c.from != MXCVT_F64)
        add("dequantize", name, mxcvt_type_name(c.from), "nearest", dequantize, c);
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) {
        c.options.rounding = variants[i].rounding;
        c.options.scale_rule = variants[i].rule;
        if (variants[i].rule != MXCVT_SCALE_SEARCH || format.element == MXCVT_E2M1)
            add("quantize", mxcvt_type_name(c.from), name, variants[i].name, quantize, c);
    }
}

static void add_pair(Case c) {
    const char *from = mxcvt_type_name(c.from), *to = mxcvt_type_name(c.to);
    if (c.from != MXCVT_INT8 &&
        mxcvt_pk8_decode(NULL, c.to, NULL, c.from, 0, NULL, 0, NULL) == MXCVT_OK)
        add("pk8_decode", from, to, "nearest", pk8_decode, c);
    if (mxcvt_pk8_encode(NULL, c.to, NULL, c.from, 0, NULL, NULL, NULL) == MXCVT_OK)
        add("pk8_encode", from, to, "nearest", pk8_encode, c);
    if (mxcvt_convert(NULL, c.to, NULL, c.from, 0, NULL) != MXCVT_OK)
        return;
    for (size_t i = 0; variants[i].rule == MXCVT_SCALE_DEFAULT && (i == 0 || is_source(c.from));
         i++) {
        c.options.rounding = variants[i].rounding;
        add("convert", from, to, variants[i].name, convert, c);
    }
}

static void add_tier(Case c) {
    for (c.to = MXCVT_F32; mxcvt_type_name(c.to); c.to++)
        add_pair(c);
    if (!is_source(c.from))
        return;
    add("amax", mxcvt_type_name(c.from), "f32", "exact", amax, c);
    for (size_t i = 0; mxcvt_format_name(i); i++)
        add_format(mxcvt_format_name(i), c);
}

int main(int argc, char **argv) {
    input = new_buffer(LARGEST * sizeof(double));
    output = new_buffer(LARGEST * sizeof(double));
    scales = new_buffer(LARGEST / 2);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        for (Case c = {.from = MXCVT_F32, .count = sizes[i]}; mxcvt_type_name(c.from); c.from++) {
            c.options.isa = MXCVT_ISA_AUTO;
            if (is_source(c.from))
                add("memcpy", mxcvt_type_name(c.from), mxcvt_type_name(c.from), "exact", copy, c);
            while (mxcvt_isa_name(++c.options.isa)) {
                if (mxcvt_isa_supported(c.options.isa))
                    add_tier(c);
            }
        }
    }
    add_slots();
    return bench_main(argc, argv);
}
