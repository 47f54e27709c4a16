/* Quantizes a matrix to MXFP4 and back.
 *
 *     cc round_trip.c $(pkg-config --cflags --libs mxcvt)
 */
#include <mxcvt.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 4, COLS = 64 };

static void check(mxcvt_status status) {
    if (status != MXCVT_OK) {
        fprintf(stderr, "mxcvt: %s\n", mxcvt_status_text(status));
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    const float weights[ROWS][COLS] = {{0.4F, -1.6F, 5.5F}};
    float restored[ROWS][COLS];

    mxcvt_format format;
    mxcvt_tensor q;
    check(mxcvt_format_from_name(&format, "mxfp4"));
    check(mxcvt_tensor_init(&q, &format, ROWS, COLS));
    q.data = malloc(q.data_size);
    q.scales = malloc(q.scales_size);

    check(mxcvt_quantize(&q, weights, MXCVT_F32, NULL));
    check(mxcvt_dequantize(restored, MXCVT_F32, &q, NULL));
    printf("%zu bytes: %g %g %g\n", q.data_size + q.scales_size, restored[0][0], restored[0][1],
           restored[0][2]);
    free(q.data);
    free(q.scales);
    return EXIT_SUCCESS;
}
