/* Palettes for decoding. The general kernel works out their values, so the two cannot disagree. */
#ifndef MXCVT_PALETTE_H
#define MXCVT_PALETTE_H

#include "kernels.h"

enum { PALETTE_COUNT = 256, PALETTE_BATCH = RUN_STEP / 16 };

/* Whether painting can write `wide`, and is worth its palettes for so many elements. */
bool mxcvt_can_paint(const Kernels *kernels, mxcvt_type wide, const Codec *codec, size_t elements);

/* Makes palettes for these factors. Both arrays run on to a multiple of PALETTE_BATCH. */
void mxcvt_make_palettes(Palette *palettes, const Kernels *kernels, mxcvt_type wide,
                         const float *factors, size_t count, const Codec *codec);

/* A palette for each code of a one-byte scale, made when it is first needed. */
typedef struct ScalePalettes {
    _Alignas(64) Palette by_code[PALETTE_COUNT];
    unsigned made; /* a bit for each 16 codes */
} ScalePalettes;

void mxcvt_need_palettes(ScalePalettes *palettes, const Kernels *kernels, mxcvt_type wide,
                         const uint8_t *codes, size_t count, mxcvt_type scale, float tensor_scale,
                         const Codec *codec);

#endif
