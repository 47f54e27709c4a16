/* counted FORMAT ENCODINGS DECODINGS: converts bf16 so many times, for neon.py to count the
 * instructions. A tensor scale is given, so that only the blocks' own work is done. */
#include <stdlib.h>

#include "mxcvt.h"

enum { COUNT = 1 << 16 };

int main(int argc, char **argv) {
    static uint16_t values[COUNT];
    static uint8_t data[COUNT], scales[COUNT];
    for (uint32_t i = 0; i < COUNT; i++)
        values[i] = (uint16_t)(0x3a00 + (i * 0x9e3779b9U >> 16 & 0x83ff));
    mxcvt_format format;
    mxcvt_tensor tensor;
    if (argc != 4 || mxcvt_format_from_name(&format, argv[1]) ||
        mxcvt_tensor_init(&tensor, &format, COUNT / 4096, 4096))
        return 2;
    tensor.data = data;
    tensor.scales = scales;
    const mxcvt_options options = {.isa = MXCVT_ISA_NEON, .amax = 0.125F};
    int failed = 0;
    for (long i = strtol(argv[2], NULL, 10); i > 0; i--)
        failed |= mxcvt_quantize(&tensor, values, MXCVT_BF16, &options) != MXCVT_OK;
    for (long i = strtol(argv[3], NULL, 10); i > 0; i--)
        failed |= mxcvt_dequantize(values, MXCVT_BF16, &tensor, &options) != MXCVT_OK;
    return failed;
}
