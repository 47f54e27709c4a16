/* The NEON tier's main loops, each alone in a function, for neon.py to read. */
#include "neon/kernels.c" /* NOLINT(bugprone-suspicious-include) */

#define LOOP(name, ...)                                                                            \
    __attribute__((used)) static void loop_##name(uint8_t *dst, const uint8_t *src, size_t count,  \
                                                  const float *factors, const Codec *codec) {      \
        const Encoder e = {.src = src, .factors = factors, .block_shift = codec->block_shift};     \
        (void)e;                                                                                   \
        if (codec->block_shift > 0 && !codec->stream)                                              \
            __VA_ARGS__;                                                                           \
    }
#define ENCODE(scaling, bits)                                                                      \
    encode_loop(dst, count, e, codec, MXCVT_BF16, MXCVT_ROUND_NEAREST, scaling, bits)
#define DECODE(decoding, bits)                                                                     \
    *dst |= decode_loop(dst, src, count, factors, codec, MXCVT_BF16, bits, decoding)

LOOP(maxima, block_maxima((uint32_t *)dst, src, count, 32, MXCVT_BF16))
LOOP(encode_mxfp8, ENCODE(ADD_EXPONENT, 8))
LOOP(encode_mxfp4, ENCODE(ADD_EXPONENT, 4))
LOOP(encode_nvfp4, ENCODE(MULTIPLY, 4))
LOOP(decode_mxfp8, DECODE(BY_EXPONENT, 8))
LOOP(decode_mxfp4, DECODE(BY_EXPONENT, 4))
LOOP(decode_nvfp4, DECODE(BY_PRODUCT, 4))
