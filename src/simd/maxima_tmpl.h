/* Each block's largest magnitude, found on the integer bits so that NaN and Inf are not lost.
 * A 32-bit lane holds two 16-bit elements, whose maxima stay apart until the end. */
#ifndef MXCVT_SIMD_MAXIMA_TMPL_H
#define MXCVT_SIMD_MAXIMA_TMPL_H

#include "wide_tmpl.h"

ALWAYS_INLINE u32v larger(u32v a, u32v b, mxcvt_type wide) {
    return wide == MXCVT_F32 ? max32(a, b) : (u32v)max16((u16v)a, (u16v)b);
}

ALWAYS_INLINE u32v load_magnitudes(const uint8_t *src, mxcvt_type wide) {
    return load(src) & (wide == MXCVT_F32 ? F32_MAGNITUDE : 0x7fff7fffU);
}

/* Halves the lanes that each block occupies. */
ALWAYS_INLINE u32v fold(Pair pair, unsigned folds_left, mxcvt_type wide) {
    const Pair dealt = deal_lanes(pair, folds_left);
    return larger(dealt.first, dealt.second, wide);
}

ALWAYS_INLINE u32v lanes_as_f32(u32v v, mxcvt_type wide) {
    if (wide == MXCVT_F32)
        return v;
    const u32v top = max32(v << 16, v & 0xffff0000);
    if (wide == MXCVT_BF16)
        return top;
    const u16v halves = high_halves((Pair){top, top});
    return load_f16((const uint8_t *)&halves);
}

ALWAYS_INLINE void raise_maxima(uint32_t *out, u32v v) { store(out, max32(load(out), v)); }

/* Reduces LANES32 blocks at once, by a tree that ends with one block in each lane. Only `bytes`
 * are read; the blocks past them are zero. */
ALWAYS_INLINE u32v maxima_by_lane(const uint8_t *src, size_t bytes, size_t block_bytes,
                                  mxcvt_type wide) {
    const size_t leaf_bytes = MAX(block_bytes, VECTOR_BYTES);
    const size_t leaves = LANES32 * block_bytes / leaf_bytes;
    u32v tree[LANES32];
    UNROLL
    for (size_t leaf = 0; leaf < leaves; leaf++) {
        tree[leaf] = splat32(0);
        if (leaf * leaf_bytes >= bytes)
            continue;
        tree[leaf] = load_magnitudes(src + leaf * leaf_bytes, wide);
        UNROLL
        for (size_t i = VECTOR_BYTES; i < leaf_bytes; i += VECTOR_BYTES)
            tree[leaf] =
                larger(tree[leaf], load_magnitudes(src + leaf * leaf_bytes + i, wide), wide);
    }
    /* Each fold takes the two oldest nodes and queues their parent. */
    UNROLL
    for (size_t i = 0; i < leaves - 1; i++) {
        const unsigned left = leaves < 8 ? 0 : 64 - (unsigned)__builtin_clzll(leaves - 1 - i);
        tree[i % leaves] =
            fold((Pair){tree[2 * i % leaves], tree[(2 * i + 1) % leaves]}, left, wide);
    }
    return lanes_as_f32(tree[leaves - 2], wide);
}

ALWAYS_INLINE void block_maxima(uint32_t *out, const uint8_t *src, size_t count, size_t block,
                                mxcvt_type wide) {
    const size_t block_bytes = block * wide_size(wide);
    const size_t batch_bytes = LANES32 * block_bytes;
    size_t bytes = count * wide_size(wide);
    for (; bytes >= batch_bytes; bytes -= batch_bytes, src += batch_bytes, out += LANES32)
        raise_maxima(out, maxima_by_lane(src, batch_bytes, block_bytes, wide));
    if (bytes > 0)
        raise_maxima(out, maxima_by_lane(src, bytes, block_bytes, wide));
}

ALWAYS_INLINE void run_maximum(uint32_t *out, const uint8_t *src, size_t count, mxcvt_type wide) {
    const size_t pass_bytes = RUN_MULTIPLE * wide_size(wide);
    u32v top = {0};
    for (size_t i = 0; i < count; i += RUN_MULTIPLE, src += pass_bytes) {
        if (PREFETCHES_TWICE)
            prefetch_input(src, pass_bytes);
        u32v pass = load_magnitudes(src, wide);
        UNROLL
        for (size_t j = VECTOR_BYTES; j < pass_bytes; j += VECTOR_BYTES)
            pass = larger(pass, load_magnitudes(src + j, wide), wide);
        top = larger(top, pass, wide);
    }
    UNROLL
    for (unsigned left = __builtin_ctz(LANES32); left > 0; left--)
        top = fold((Pair){top, top}, left, wide);
    const uint32_t maximum = lanes_as_f32(top, wide)[0];
    *out = MAX(*out, maximum);
}

ALWAYS_INLINE void element_maxima(uint32_t *out, const uint8_t *src, size_t count,
                                  mxcvt_type wide) {
    for (size_t i = 0; i < count; i += LANES16) {
        const Pair x = load_wide(src, i, wide);
        raise_maxima(out + i, x.first & F32_MAGNITUDE);
        raise_maxima(out + i + LANES32, x.second & F32_MAGNITUDE);
    }
}

ALWAYS_INLINE void maxima(uint32_t *out, const uint8_t *src, size_t count, unsigned block_shift,
                          mxcvt_type wide) {
    switch (block_shift) {
    case 0: element_maxima(out, src, count, wide); break;
    case 3: block_maxima(out, src, count, 8, wide); break;
    case 4: block_maxima(out, src, count, 16, wide); break;
    case 5: block_maxima(out, src, count, 32, wide); break;
    case 6: block_maxima(out, src, count, 64, wide); break;
    case 7: block_maxima(out, src, count, 128, wide); break;
    default:
        for (size_t i = 0, block = MIN(count, (size_t)1 << block_shift); i < count; i += block)
            run_maximum(out++, src + i * wide_size(wide), block, wide);
    }
}

#endif
