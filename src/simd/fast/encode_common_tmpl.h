/* What the fused encoders share. Each reads a *group* of steps, settles its scales, and rounds it.
 *
 * A magnitude is *doubled* when it is a bf16 shifted left by one, so that its high byte is the
 * exponent. Less an *origin* that follows from its block's scale, that byte is its *row*. Row 0
 * rounds to zero.
 */
#ifndef MXCVT_FAST_ENCODE_COMMON_TMPL_H
#define MXCVT_FAST_ENCODE_COMMON_TMPL_H

#include "primitives.h"
#include "simd/encode_tmpl.h"

enum { GROUP_STEPS = 8, GROUP = GROUP_STEPS * VECTOR_BYTES, TWO_STEPS = 2 * VECTOR_BYTES };

/* Values are read as bf16, with any lost bit remembered as in round_to_odd(). */
typedef enum Source {
    FROM_BF16,
    FROM_F32,
    FROM_F16,
    FROM_F16_BITS, /* keeps f16's bias and its subnormals; for FP4, to which those are mostly 0 */
} Source;

ALWAYS_INLINE Source source_of(mxcvt_type wide) {
    return wide == MXCVT_BF16 ? FROM_BF16 : wide == MXCVT_F32 ? FROM_F32 : FROM_F16;
}

ALWAYS_INLINE size_t source_size(Source source) { return source == FROM_F32 ? 4 : 2; }

ALWAYS_INLINE u16v load_words(const uint8_t *src, size_t i, Source source) {
    if (source == FROM_BF16 || source == FROM_F16_BITS)
        return (u16v)load(src + 2 * i);
    const Pair x = load_wide(src, i, source == FROM_F32 ? MXCVT_F32 : MXCVT_F16);
    return round_to_odd(high_halves(x), low_halves(x));
}

/* Both passes over a group call this for each step, so that memory is never left idle. */
ALWAYS_INLINE void fetch_share(const uint8_t *group, size_t step, unsigned pass, Source source) {
    const size_t share = VECTOR_BYTES * source_size(source) / 2;
    const size_t offset = (pass * GROUP_STEPS + step) * share;
    if (offset % CACHE_LINE == 0)
        prefetch_input(group + offset, share);
}

ALWAYS_INLINE void fetch(const uint8_t *src, size_t bytes, Lookahead ahead) {
    prefetch_far(src, ahead.far, bytes);
    prefetch(src, ahead.near, bytes);
}

/* For a kernel that reads a whole run twice, during its longer second pass. */
ALWAYS_INLINE void fetch_next_run(const uint8_t *group, size_t step) {
    if (step * TWO_STEPS % CACHE_LINE == 0)
        fetch(group + step * TWO_STEPS, TWO_STEPS, (Lookahead){RUN_BYTES, FAR_AHEAD});
}

ALWAYS_INLINE unsigned rows_below_scale(const TypeInfo *element) {
    return (unsigned)element->bias + element->mantissa_bits + 1;
}

/* In each unit, lane s gets the maximum of that unit of v[s]. */
ALWAYS_INLINE u16v tree_maxima(const u16v v[GROUP_STEPS]) {
    return merge_maxima(merge_maxima(merge_maxima(v[0], v[1], 0), merge_maxima(v[2], v[3], 0), 1),
                        merge_maxima(merge_maxima(v[4], v[5], 0), merge_maxima(v[6], v[7], 0), 1),
                        2);
}

/* `signs` has them in its top bits. */
ALWAYS_INLINE u8v signed_codes(u8v codes, u8v signs, unsigned bits) {
    return codes | ((u8v)((u16v)signs >> (8 - bits)) & splat8(1U << (bits - 1)));
}

/* See Thresholds. A block's three limits are in its unit of `limits`, from byte `first` on. Rows 1
 * and 3 get the first two, rows 4 and 5 the third, and the others none. */
ALWAYS_INLINE u8v limits_by_row(u8v limits, unsigned first) {
    const uint32_t rows_0_to_3 = 0x01800080, rows_4_to_7 = 0x80800202;
    const u8v bytes = (u8v)(lane_numbers() % 2 * (rows_4_to_7 - rows_0_to_3) + rows_0_to_3);
    return shuffle_units(limits, bytes + (uint8_t)first);
}

/* From doubled magnitudes less their origins. */
ALWAYS_INLINE u8v round_to_fp4(Words v, u8v limits) {
    static const uint8_t last_codes[16] = {0, 1, 1, 2, 4, 6, 7, 7};
    const Bytes planes = split_bytes(v);
    const u8v rows = min8(planes.high, splat8(7));
    return decrement_if_less(shuffle_units(load_table(last_codes), rows), planes.low,
                             shuffle_units(limits, rows));
}

typedef struct Writer {
    unsigned stored_bits;
    bool stream, one_zero;
    bool in_order; /* else steps come as pack_bytes() leaves them */
    u16v nibble_weights;
} Writer;

ALWAYS_INLINE Writer make_writer(const uint8_t *dst, const Codec *codec, bool in_order) {
    return (Writer){codec->stored_bits, can_stream(dst, codec),
                    codec->element->specials == NAN_FOR_MINUS_0, in_order,
                    nibble_weights(codec->high_first)};
}

ALWAYS_INLINE uint8_t *codes_at(uint8_t *dst, size_t i, const Writer *w, unsigned bits) {
    return dst + i / 8 * (bits == 8 ? 8 : w->stored_bits);
}

/* Writes the codes of two steps from element i on. */
ALWAYS_INLINE void write_steps(uint8_t *dst, size_t i, u8v first, u8v second, const Writer *w,
                               unsigned bits) {
    if (bits == 4 && __builtin_expect(w->stored_bits == 4, 1)) {
        const u8v bytes = join_nibbles(first, second, w->nibble_weights);
        const u32v twice_shuffled = lane_numbers() % LANES128 * 4 + lane_numbers() / LANES128;
        if (i / 2 % CACHE_LINE == 0)
            prefetch_output(dst + i / 2, 1, w->stream);
        store_or_stream(dst + i / 2,
                        w->in_order ? (u32v)in_order(bytes)
                                    : permute32((u32v)bytes, twice_shuffled),
                        w->stream);
        return;
    }
    if (!w->in_order) {
        first = in_order(first);
        second = in_order(second);
    }
    if (bits == 6 && __builtin_expect(w->stored_bits == 6, 1)) {
        prefetch_output(dst + i / 4 * 3, TWO_STEPS / 4 * 3, false);
        store_low_3_bytes(dst + i / 4 * 3, join_sixes(first));
        store_low_3_bytes(dst + (i + VECTOR_BYTES) / 4 * 3, join_sixes(second));
        return;
    }
    if (bits == 8 && __builtin_expect(w->one_zero, 0)) {
        first &= (u8v)(first != 0x80);
        second &= (u8v)(second != 0x80);
    }
    write_vectors(dst, i, (Pair){(u32v)first, (u32v)second}, w->stream);
}

#endif
