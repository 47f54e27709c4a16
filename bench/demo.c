/* Shows each format's speed beside memcpy, its size and its error, on seeded bf16 weights.
 * Given a path, it also saves some of them there as a checkpoint. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "sample.h"

enum {
    COLS = 4096,
    ROWS = 16384,
    COUNT = ROWS * COLS,
    SAVED_ROWS = 4096,
    ERROR_COUNT = 1 << 20,
    PAIRS = 7
};
static void *weights, *restored, *codes, *scales;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values) {
    qsort(values, PAIRS, sizeof *values, ascending);
    return values[PAIRS / 2];
}

static void show_speed(mxcvt_tensor *q, int decoding) {
    double rates[PAIRS], ratios[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        const double start = now();
        memcpy(restored, weights, COUNT * sizeof(uint16_t));
        const double copied = now();
        require(decoding ? mxcvt_dequantize(restored, MXCVT_BF16, q, NULL)
                         : mxcvt_quantize(q, weights, MXCVT_BF16, NULL));
        const double seconds = now() - copied;
        rates[i] = COUNT / seconds * 1e-9;
        ratios[i] = (copied - start) / seconds;
    }
    printf("  %5.1f %5.2fx", median(rates), median(ratios));
}

static double signal_to_noise(void) {
    static float original[ERROR_COUNT], decoded[ERROR_COUNT];
    require(mxcvt_convert(original, MXCVT_F32, weights, MXCVT_BF16, ERROR_COUNT, NULL));
    require(mxcvt_convert(decoded, MXCVT_F32, restored, MXCVT_BF16, ERROR_COUNT, NULL));
    double signal = 0, noise = 0;
    for (size_t i = 0; i < ERROR_COUNT; i++) {
        signal += pow(original[i], 2);
        noise += pow(original[i] - decoded[i], 2);
    }
    return 10 * log10(signal / noise);
}

static void show_format(const char *name) {
    mxcvt_format format;
    mxcvt_tensor q;
    require(mxcvt_format_from_name(&format, name));
    require(mxcvt_tensor_init(&q, &format, ROWS, COLS));
    q.data = codes;
    q.scales = scales;
    printf("%-12s", name);
    show_speed(&q, 0);
    show_speed(&q, 1);
    printf("  %6.2f  %7.2f\n", 8.0 * (double)(q.data_size + q.scales_size) / COUNT,
           signal_to_noise());
}

static int save(const char *path) {
    char header[128];
    const uint64_t length = sizeof header, size = sizeof(uint16_t) * SAVED_ROWS * COLS;
    const int used = snprintf(
        header, sizeof header,
        "{\"sample.weight\":{\"dtype\":\"BF16\",\"shape\":[%d,%d],\"data_offsets\":[0,%d]}}",
        SAVED_ROWS, COLS, (int)size);
    memset(header + used, ' ', sizeof header - (size_t)used);
    FILE *file = fopen(path, "wb");
    if (file) {
        const size_t written = fwrite(&length, sizeof length, 1, file) +
                               fwrite(header, length, 1, file) + fwrite(weights, size, 1, file);
        if (fclose(file) == 0 && written == 3)
            return EXIT_SUCCESS;
    }
    perror(path);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    weights = new_buffer(COUNT * sizeof(uint16_t));
    restored = new_buffer(COUNT * sizeof(uint16_t));
    codes = new_buffer(COUNT);
    scales = new_buffer(COUNT / 16);
    fill_sample(weights, MXCVT_BF16, COUNT);
    printf("64 Mi bf16 elements on one thread of %s, in G elements/s and against memcpy\n",
           mxcvt_isa_name(mxcvt_default_isa()));
    printf("%-12s  %12s  %12s  %6s  %7s\n", "format", "quantize", "dequantize", "bits", "SNR, dB");
    for (size_t i = 0; mxcvt_format_name(i); i++)
        show_format(mxcvt_format_name(i));
    return argc > 1 ? save(argv[1]) : EXIT_SUCCESS;
}
