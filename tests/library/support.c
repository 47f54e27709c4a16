#include "support.h"

#include <math.h>
#include <stdio.h>

mxcvt_isa next_tier(mxcvt_isa isa) {
    while (mxcvt_isa_name(++isa)) {
        if (mxcvt_isa_supported(isa))
            return isa;
    }
    return MXCVT_ISA_AUTO;
}

int report_tiers(void **state) {
    (void)state;
    char running[100] = "", skipped[100] = "";
    for (mxcvt_isa isa = MXCVT_ISA_SCALAR; mxcvt_isa_name(isa); isa++) {
        char *list = mxcvt_isa_supported(isa) ? running : skipped;
        const size_t used = strlen(list);
        snprintf(list + used, sizeof running - used, "%s%s", used ? " " : "", mxcvt_isa_name(isa));
    }
    print_message("tiers run: %s; skipped, as they cannot run here: %s\n", running, skipped);
    const char *expected = getenv("MXCVT_TEST_TIERS");
    if (expected && strcmp(expected, running) != 0) {
        print_error("expected the tiers: %s\n", expected);
        return -1;
    }
    return 0;
}

uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#define SEED 0x6d78637674
static uint64_t sequence = SEED;

void restart_random(void) { sequence = SEED; }

uint64_t random_bits(void) {
    sequence ^= sequence >> 12;
    sequence ^= sequence << 25;
    sequence ^= sequence >> 27;
    return sequence * 0x2545f4914f6cdd1d;
}

size_t random_below(size_t limit) { return (size_t)(random_bits() >> 16) % limit; }

float random_normal(void) {
    const uint64_t bits = random_bits();
    const double radius = sqrt(-2 * log(((double)(bits >> 32) + 1) / 0x1p32));
    return (float)(radius * cos(2 * M_PI * (uint32_t)bits / 0x1p32));
}

mxcvt_format named_format(const char *name) {
    mxcvt_format format;
    assert_ok(mxcvt_format_from_name(&format, name));
    return format;
}

mxcvt_tensor new_tensor(mxcvt_format format, size_t rows, size_t cols) {
    mxcvt_tensor tensor;
    assert_ok(mxcvt_tensor_init(&tensor, &format, rows, cols));
    tensor.data = memset(malloc(tensor.data_size + 1), 0xff, tensor.data_size);
    tensor.scales = memset(malloc(tensor.scales_size + 1), 0xff, tensor.scales_size);
    return tensor;
}

mxcvt_tensor quantized(mxcvt_format format, const float *values, size_t rows, size_t cols,
                       mxcvt_options options) {
    mxcvt_tensor tensor = new_tensor(format, rows, cols);
    assert_ok(mxcvt_quantize(&tensor, values, MXCVT_F32, &options));
    return tensor;
}

mxcvt_tensor copy_of(const mxcvt_tensor *tensor) {
    mxcvt_tensor copy = new_tensor(tensor->format, tensor->rows, tensor->cols);
    memcpy(copy.data, tensor->data, tensor->data_size);
    memcpy(copy.scales, tensor->scales, tensor->scales_size);
    copy.tensor_scale = tensor->tensor_scale;
    return copy;
}

void free_tensor(mxcvt_tensor *tensor) {
    free(tensor->data);
    free(tensor->scales);
}

void assert_bytes(const void *actual, const char *hex) {
    char text[200] = "";
    const size_t count = (strlen(hex) + 1) / 3;
    for (size_t i = 0; i < count; i++)
        snprintf(text + 3 * i, 4, "%02X%s", ((const uint8_t *)actual)[i], i + 1 < count ? " " : "");
    assert_string_equal(text, hex);
}
