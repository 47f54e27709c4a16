/* counted FORMAT WIDE ENCODINGS DECODINGS: converts so many times, for neon.py to count the
 * instructions. A tensor scale is given, so that only the blocks' own work is done. */
#include <stdlib.h>
#include <string.h>

#include "mxcvt.h"

enum { COUNT = 1 << 16 };

int main(int argc, char **argv) {
    static uint16_t sample[COUNT];
    static float values[COUNT];
    static uint8_t data[COUNT], scales[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
        sample[i] = (uint16_t)(0x3a00 + (i * 0x9e3779b9U >> 16 & 0x83ff));
    mxcvt_format format;
    mxcvt_tensor tensor;
    if (argc != 5 || mxcvt_format_from_name(&format, argv[1]) ||
        mxcvt_tensor_init(&tensor, &format, COUNT / 4096, 4096))
        return 2;
    tensor.data = data;
    tensor.scales = scales;
    const mxcvt_options options = {.isa = MXCVT_ISA_NEON, .amax = 0.125F};
    mxcvt_type wide = MXCVT_F32;
    while (wide < MXCVT_BF16 && strcmp(argv[2], mxcvt_type_name(wide)) != 0)
        wide++;
    int failed = mxcvt_convert(values, wide, sample, MXCVT_BF16, COUNT, NULL) != MXCVT_OK;
    for (long i = strtol(argv[3], NULL, 10); i > 0; i--)
        failed |= mxcvt_quantize(&tensor, values, wide, &options) != MXCVT_OK;
    for (long i = strtol(argv[4], NULL, 10); i > 0; i--)
        failed |= mxcvt_dequantize(values, wide, &tensor, &options) != MXCVT_OK;
    return failed;
}
