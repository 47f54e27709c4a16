#include "sample.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PERIOD = 1 << 18, PAGE = 4096 };

void require(mxcvt_status status) {
    if (status != MXCVT_OK) {
        fprintf(stderr, "%s\n", mxcvt_status_text(status));
        exit(EXIT_FAILURE);
    }
}

void *new_buffer(size_t size) {
    uint8_t *buffer = malloc(size + PAGE);
    if (!buffer) {
        fputs("out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memset(buffer + -(uintptr_t)buffer % PAGE, 1, size);
}

unsigned type_bits(mxcvt_type type) {
    mxcvt_tensor eight;
    if (type <= MXCVT_BF16 || type == MXCVT_F64)
        return type == MXCVT_F64 ? 64 : type == MXCVT_F32 ? 32 : 16;
    const mxcvt_format format = {.element = type, .scale = MXCVT_E8M0};
    return mxcvt_tensor_init(&eight, &format, 1, 8) == MXCVT_OK ? (unsigned)eight.row_bytes : 8;
}

/* erand48(), which is not everywhere. */
static double next_uniform(uint64_t *state) {
    *state = (*state * 0x5deece66d + 11) % (1ULL << 48);
    return (double)*state * 0x1p-48;
}

void fill_sample(void *array, mxcvt_type type, size_t count) {
    static float values[PERIOD];
    uint64_t state = 0x300020001;
    for (size_t i = 0; i < PERIOD && i < count; i++) {
        const double radius = sqrt(-2 * log(1 - next_uniform(&state)));
        values[i] = (float)(0.02 * radius * cos(2 * M_PI * next_uniform(&state)));
    }
    for (size_t i = 0; type == MXCVT_F64 && i < count; i++)
        ((double *)array)[i] = values[i % PERIOD] * 1.1;
    for (size_t done = 0; type != MXCVT_F64 && done < count; done += PERIOD)
        require(mxcvt_convert((char *)array + done / 8 * type_bits(type), type, values, MXCVT_F32,
                              count - done < PERIOD ? count - done : PERIOD, NULL));
}
