/* Keeps an embedding table in MXFP4, and decodes just the rows that some tokens name. */
#include <mxcvt.h>
#include <stdio.h>
#include <stdlib.h>

enum { VOCABULARY = 1000, WIDTH = 256, TOKENS = 3 };

static void check(mxcvt_status status) {
    if (status != MXCVT_OK) {
        fprintf(stderr, "mxcvt: %s\n", mxcvt_status_text(status));
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    static float weights[VOCABULARY][WIDTH];
    for (int token = 0; token < VOCABULARY; token++)
        weights[token][0] = (float)(token % 5 + 1);

    mxcvt_format format;
    mxcvt_tensor table;
    check(mxcvt_format_from_name(&format, "mxfp4"));
    check(mxcvt_tensor_init(&table, &format, VOCABULARY, WIDTH));
    table.data = malloc(table.data_size);
    table.scales = malloc(table.scales_size);
    check(mxcvt_quantize(&table, weights, MXCVT_F32, NULL));

    const int64_t tokens[TOKENS] = {907, 3, 907};
    const mxcvt_rows rows = {.count = TOKENS, .indices = tokens};
    float embedded[TOKENS][WIDTH];
    check(mxcvt_dequantize_rows(embedded, MXCVT_F32, &table, &rows, NULL));
    printf("tokens 907 3 907: %g %g %g\n", embedded[0][0], embedded[1][0], embedded[2][0]);

    free(table.data);
    free(table.scales);
    return EXIT_SUCCESS;
}
