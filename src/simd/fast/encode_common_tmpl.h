/* What the fast encoders share.
 *
 * They read every wide type as bf16, and shift its sign out. In that *doubled* magnitude, the high
 * byte is the exponent and the low byte the mantissa:
 *
 *     bf16      s eeeeeeee mmmmmmm
 *     doubled     eeeeeeee mmmmmmm0
 *
 * Dividing by a power of two is then a saturating subtraction of an *exponent offset*. The offset
 * is chosen so that the high byte which is left numbers the value's binade, from 0 for all that
 * round to zero. For FP4 under a scale of 1, the offset is 124:
 *
 *     binade    0        1           2        3      4      5
 *     values    < 0.25   0.25..0.5   0.5..1   1..2   2..4   4..8
 *
 * With m mantissa bits, binades 1 to m + 1 round to subnormal codes, and m + 2 is the first normal.
 */
#ifndef MXCVT_FAST_ENCODE_COMMON_TMPL_H
#define MXCVT_FAST_ENCODE_COMMON_TMPL_H

#include "primitives.h"
#include "simd/encode_tmpl.h"

enum { BINADE = 256 }; /* of doubled magnitudes */
enum { MAX_FINITE_EXPONENT = 254, MAX_FINITE_F16_EXPONENT = 30 };

/* What a scale's exponent field is above its offset. */
ALWAYS_INLINE unsigned binades_below_scale(const TypeInfo *element) {
    return (unsigned)element->bias + element->mantissa_bits + 1;
}

/* The binade from which every code saturates, low enough that binade << m fits in a byte. */
ALWAYS_INLINE unsigned last_binade(unsigned m) { return m + 2 + (128 >> m); }

/* ---- Reading ---- */

/* Wider values become bf16 by round_to_odd(), so rounding them again is exact. */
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

/* As bf16, in the order of Halves. */
ALWAYS_INLINE u16v to_odd_by_128(Pair f32) {
    const Halves halves = split_halves(f32);
    return round_to_odd(halves.high, halves.low);
}

ALWAYS_INLINE bool is_converted(Source source) { return source == FROM_F32 || source == FROM_F16; }

ALWAYS_INLINE u16v load_by_halves(const uint8_t *src, size_t i, Source source) {
    return to_odd_by_128(load_wide(src, i, source == FROM_F32 ? MXCVT_F32 : MXCVT_F16));
}

ALWAYS_INLINE u16v load_words(const uint8_t *src, size_t i, Source source) {
    if (!is_converted(source))
        return (u16v)load(src + 2 * i);
    if (LANES128 == 2) /* where no one instruction takes the halves in order */
        return (u16v)in_order((u8v)load_by_halves(src, i, source));
    const Pair x = load_wide(src, i, source == FROM_F32 ? MXCVT_F32 : MXCVT_F16);
    return round_to_odd(high_halves(x), low_halves(x));
}

ALWAYS_INLINE void prefetch_ahead(const uint8_t *src, size_t bytes, Lookahead ahead) {
    if (PREFETCHES_TWICE)
        prefetch_far(src, ahead.far, bytes);
    prefetch(src, PREFETCHES_TWICE ? ahead.near : ahead.only, bytes);
}

ALWAYS_INLINE void prefetch_step(const uint8_t *src, size_t step, Source source, Lookahead ahead) {
    const size_t bytes = VECTOR_BYTES * source_size(source);
    if (step * bytes % CACHE_LINE == 0)
        prefetch_ahead(src + step * bytes, bytes, ahead);
}

/* For a run of 16-bit elements that is read in two passes. So that memory is never left idle, the
 * first pass, which is the quicker, prefetches a quarter of what follows, and the second the rest.
 */
ALWAYS_INLINE void prefetch_in_first_pass(Run run, size_t first) {
    prefetch_ahead(run.src + first / 2, GROUP / 2, NEXT_RUN);
}

ALWAYS_INLINE void prefetch_in_second_pass(Run run, size_t first, size_t step) {
    const size_t lines = (step + 1) * 3 * VECTOR_BYTES / 2 / CACHE_LINE,
                 done = step * 3 * VECTOR_BYTES / 2 / CACHE_LINE;
    prefetch_ahead(run.src + run.count / 2 + first / 2 * 3 + done * CACHE_LINE,
                   (lines - done) * CACHE_LINE, NEXT_RUN);
}

/* For a group that is read in pass 0 and rounded in pass 1. Each prefetches half of what follows,
 * so that memory is never left idle. */
ALWAYS_INLINE void prefetch_half_step(const uint8_t *group, size_t step, unsigned pass,
                                      Source source) {
    const size_t bytes = VECTOR_BYTES * source_size(source) / 2;
    const size_t offset = (pass * GROUP_STEPS + step) * bytes;
    if (offset % CACHE_LINE == 0)
        prefetch_input(group + offset, bytes);
}

/* In each 128 bits, lane s gets the maximum of those 128 bits of v[s]. */
ALWAYS_INLINE u16v tree_maxima(const u16v v[GROUP_STEPS]) {
    return merge_maxima(merge_maxima(merge_maxima(v[0], v[1], 0), merge_maxima(v[2], v[3], 0), 1),
                        merge_maxima(merge_maxima(v[4], v[5], 0), merge_maxima(v[6], v[7], 0), 1),
                        2);
}

/* ---- FP4 by thresholds ----
 *
 * FP4's code changes at seven thresholds, and three of them are a binade apart: 1.25, 2.5 and 5. An
 * offset that puts those at multiples of 256 makes the high byte an interval that holds at most one
 * other threshold. The low byte is compared with that one, the interval's *limit*:
 *
 *     high byte   0      1       2       3      4      5     6, 7
 *     up to       0.156  0.3125  0.625   1.25   2.5    5
 *     limit              0.25            0.75   1.75   3.5
 *     codes       0      0, 1    1       1, 2   3, 4   5, 6  7
 */

typedef struct Fp4Thresholds {
    unsigned offset;    /* with a low byte too, and f32's exponent bias */
    uint32_t limits[2]; /* of intervals 1, 3, 4 and 5: their low bytes, and their high ones */
} Fp4Thresholds;

/* The least value whose product with `factor` reaches `threshold`, with f32's exponent. That of
 * bf16 is doubled. */
ALWAYS_INLINE unsigned least_reaching(float threshold, float factor, mxcvt_type wide) {
    const unsigned dropped = 23 - mantissa_bits_of(wide);
    const uint32_t below = bits_of(threshold / factor) >> dropped;
    const unsigned least = below + (float_of(below << dropped) * factor < threshold) +
                           (float_of((below + 1) << dropped) * factor < threshold);
    return wide == MXCVT_BF16 ? 2 * least : least;
}

/* For values that are multiplied by `factor`. Ties go down at 5 and at 0.25, to the even code. */
ALWAYS_INLINE Fp4Thresholds fp4_thresholds(float factor, mxcvt_type wide) {
    const float above_5 = 0x1.400002p2F, above_a_quarter = 0x1.000002p-2F;
    const unsigned binade = wide == MXCVT_BF16 ? BINADE : 1 << 10;
    const unsigned in_4 = least_reaching(1.75F, factor, wide);
    const unsigned limits[] = {least_reaching(above_a_quarter, factor, wide),
                               least_reaching(0.75F, factor, wide), in_4, in_4 + binade};
    Fp4Thresholds t = {.offset = least_reaching(above_5, factor, wide) - 6 * binade};
    UNROLL
    for (unsigned i = 0; i < COUNT_OF(limits); i++) {
        t.limits[0] |= (limits[i] - t.offset) % 256 << 8 * i;
        t.limits[1] |= (limits[i] - t.offset) / 256 << 8 * i;
    }
    return t;
}

/* A table by interval, from the four limits at byte `first` of each 128 bits. */
ALWAYS_INLINE u8v limits_by_interval(u8v limits, unsigned first) {
    const uint32_t from_0 = 0x01800080, from_4 = 0x80800302; /* an index of 0x80 gives zero */
    const u8v bytes = (u8v)(lane_numbers() % 2 * (from_4 - from_0) + from_0);
    return shuffle_bytes(limits, bytes + (uint8_t)first);
}

ALWAYS_INLINE u8v upper_fp4_codes(u8v intervals) {
    static const uint8_t upper_codes[16] = {0, 1, 1, 2, 4, 6, 7, 7};
    return shuffle_bytes(load_table(upper_codes), intervals);
}

/* From doubled magnitudes less their offsets. */
ALWAYS_INLINE u8v round_to_fp4(Words v, u8v limits) {
    const Bytes bytes = split_bytes(v);
    const u8v intervals = min8(bytes.high, splat8(7));
    return decrement_if_less(upper_fp4_codes(intervals), bytes.low,
                             shuffle_bytes(limits, intervals));
}

/* ---- Writing ---- */

/* `signs` has them in its top bits. */
ALWAYS_INLINE u8v signed_codes(u8v codes, u8v signs, unsigned bits) {
    return codes | ((u8v)((u16v)signs >> (8 - bits)) & splat8(1U << (bits - 1)));
}

typedef struct Writer {
    unsigned stored_bits;
    bool stream, no_minus_zero;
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
        if (i / 2 % CACHE_LINE == 0)
            prefetch_output(dst + i / 2, 1, w->stream);
        store_or_stream(dst + i / 2, (u32v)(w->in_order ? in_order(bytes) : quads_in_order(bytes)),
                        w->stream);
        return;
    }
    if (!w->in_order) {
        first = in_order(first);
        second = in_order(second);
    }
    if (bits == 6 && __builtin_expect(w->stored_bits == 6, 1)) {
        prefetch_output(dst + i / 4 * 3, 2 * VECTOR_BYTES / 4 * 3, false);
        store_low_3_bytes(dst + i / 4 * 3, join_sixes(first));
        store_low_3_bytes(dst + (i + VECTOR_BYTES) / 4 * 3, join_sixes(second));
        return;
    }
    if (bits == 8 && __builtin_expect(w->no_minus_zero, 0)) {
        first &= (u8v)(first != 0x80);
        second &= (u8v)(second != 0x80);
    }
    write_vectors(dst, i, (Pair){(u32v)first, (u32v)second}, w->stream);
}

#endif
