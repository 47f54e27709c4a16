/* Appends each token's key to a cache in NVFP4, and attends to the last few. */
#include <mxcvt.h>
#include <stdio.h>
#include <stdlib.h>

enum { CAPACITY = 4096, WIDTH = 128, WINDOW = 4, STEPS = 6 };

static void check(mxcvt_status status) {
    if (status != MXCVT_OK) {
        fprintf(stderr, "mxcvt: %s\n", mxcvt_status_text(status));
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    mxcvt_format format;
    mxcvt_tensor cache;
    check(mxcvt_format_from_name(&format, "nvfp4"));
    format.scale_layout = MXCVT_SCALES_CUBLAS; /* as a GPU would take it */
    check(mxcvt_tensor_init(&cache, &format, CAPACITY, WIDTH));
    cache.data = malloc(cache.data_size);
    cache.scales = malloc(cache.scales_size);
    /* All rows share this, so it is fixed beforehand. Keys past the bound will clip. */
    const float bound = 42;
    cache.tensor_scale = bound / (6 * 448);

    printf("sums:");
    for (size_t step = 0; step < STEPS; step++) {
        const float key[WIDTH] = {3 * (float)(step + 1)};
        const mxcvt_rows newest = {.first = step, .count = 1};
        check(mxcvt_quantize_rows(&cache, &newest, key, MXCVT_F32, NULL));

        const size_t first = step < WINDOW ? 0 : step + 1 - WINDOW;
        const mxcvt_rows window = {.first = first, .count = step + 1 - first};
        float keys[WINDOW][WIDTH], sum = 0;
        check(mxcvt_dequantize_rows(keys, MXCVT_F32, &cache, &window, NULL));
        for (size_t i = 0; i < window.count; i++)
            sum += keys[i][0];
        printf(" %g", sum);
    }
    putchar('\n');

    free(cache.data);
    free(cache.scales);
    return EXIT_SUCCESS;
}
