/* Flat arrays: mxcvt_convert, and packed-8, which is a cast with a scale for each group of 8. */
#include "check.h"
#include "cpu.h"
#include "dispatch.h"
#include "noise.h"
#include "run.h"
#include "scalar/number.h"
#include "tiling.h"

enum { GROUP = 8 };

/* What only packed-8 has. */
typedef struct Groups {
    const void *scale_words;
    unsigned scale_shift; /* of the E8M0 code within its word */
    const void *random_words;
} Groups;

typedef struct ConvertJob {
    Call call;
    mxcvt_type to, from;
    const Groups *groups; /* or NULL */
    Plane dst, src;
    Tiling tiling;
    Codec codec;
} ConvertJob;

typedef struct Scratch {
    _Alignas(64) uint8_t src[MAX_STAGED * sizeof(float)];
    uint8_t dst[MAX_STAGED * sizeof(float)];
    float between[MAX_STAGED]; /* narrow to narrow passes through f32, which is exact */
    float factors[MAX_TILE_BLOCKS + SLACK];
    uint16_t noise[1 + MAX_STAGED + SLACK];
} Scratch;

static void load_group_factors(const ConvertJob *job, float *factors, const Tile *tile) {
    const Groups groups = *job->groups;
    const size_t padded = round_up(tile->blocks, RUN_STEP);
    uint8_t codes[MAX_TILE_BLOCKS];
    for (size_t i = 0; i < tile->blocks; i++)
        codes[i] = (uint8_t)(read_uint(groups.scale_words, tile->first_block + i, 4) >>
                             groups.scale_shift);
    memset(codes + tile->blocks, 127, padded - tile->blocks);
    job->call.kernels->expand_e8m0(factors, codes, padded);
    if (is_wide(job->from))
        job->call.kernels->reciprocals(factors, padded, 1);
}

/* One word rounds a whole group, by as many of its low bits as f32 has more than the element. */
static void encode_with_words(const ConvertJob *job, uint8_t *dst, const uint8_t *src,
                              const float *factors, const Span *span) {
    const TypeInfo *type = job->codec.element;
    const uint32_t range = 1U << (23 - type->mantissa_bits);
    for (size_t i = 0; i < span->cols; i++) {
        const uint32_t word = read_uint(job->groups->random_words, (span->col + i) / GROUP, 4);
        const float x = read_wide(src, i, job->from), factor = factors[i / GROUP];
        const double scaled = __builtin_isnan(factor) ? 0 : with_sign_of((double)x * factor, x);
        dst[i] = (uint8_t)mxcvt_code_of(scaled, type, MXCVT_ROUND_STOCHASTIC,
                                        (double)(word & (range - 1)) / range, job->codec.saturate);
    }
}

static bool passes_through_f32(mxcvt_type to, mxcvt_type from) {
    return from == MXCVT_E8M0 || (!is_wide(from) && !is_wide(to));
}

static void widen(const ConvertJob *job, Scratch *s, const uint8_t *src, const Span *span) {
    const size_t count = span->count;
    const Codec codec = {
        .element = &mxcvt_types[job->from], .stored_bits = job->src.bits, .block_shift = ONE_BLOCK};
    if (job->from == MXCVT_E8M0)
        job->call.kernels->expand_e8m0(s->between, src, count);
    else
        kernels_for(job->call.kernels, MXCVT_F32)
            ->decode((uint8_t *)s->between, src, count, s->factors, &codec);
    /* The spare bits of the source's last byte must not reach the output's. */
    memset(s->between + span->cols, 0, (count - span->cols) * sizeof(float));
}

static void convert_span(const ConvertJob *job, Scratch *s, const Span *span, const Codec *codec) {
    const mxcvt_options *options = job->call.options;
    const Kernels *kernels = job->call.kernels;
    const float *factors = s->factors + span->block;
    const uint8_t *src = read_span(s->src, &job->src, span);
    uint8_t *dst = begin_write(s->dst, &job->dst, span);
    mxcvt_type from = job->from;
    if (passes_through_f32(job->to, from)) {
        widen(job, s, src, span);
        src = (const uint8_t *)s->between;
        from = MXCVT_F32;
    }

    if (!is_wide(from)) {
        kernels_for(kernels, job->to)->decode(dst, src, span->count, factors, codec);
    } else if (job->groups && job->groups->random_words) {
        encode_with_words(job, dst, src, factors, span);
    } else {
        uint16_t *noise = s->noise + 1;
        if (options->rounding == MXCVT_ROUND_STOCHASTIC)
            mxcvt_fill_noise(kernels, noise, span->count, options->seed,
                             options->first_index + span->col);
        if (is_wide(job->to))
            kernels_for(kernels, from)
                ->cast[options->rounding](dst, src, span->count, noise, codec);
        else
            kernels_for(kernels, from)
                ->encode[options->rounding](dst, src, span->count, factors, noise, codec);
    }
    end_write(s->dst, &job->dst, span);
}

static void convert_tiles(void *argument, size_t first, size_t end) {
    const ConvertJob *job = argument;
    const bool stream = mxcvt_should_stream(job->dst.row_bytes);
    Codec codec = job->codec;
    Scratch s;
    s.factors[0] = 1;
    FOR_EACH_TILE (tile, &job->tiling, first, end) {
        if (job->groups)
            load_group_factors(job, s.factors, &tile);
        FOR_EACH_SPAN (span, &job->tiling, &tile) {
            codec.stream = stream && !span.staged;
            convert_span(job, &s, &span, &codec);
        }
    }
    if (stream)
        end_streaming();
}

static Plane flat_plane(const void *array, mxcvt_type type, size_t count) {
    const unsigned bits = mxcvt_types[type].bits;
    return (Plane){(uint8_t *)array, packed_size(count, bits), bits};
}

static mxcvt_status convert(void *dst, mxcvt_type to, const void *src, mxcvt_type from,
                            size_t count, const Groups *groups, const mxcvt_options *options) {
    ConvertJob job;
    TRY(mxcvt_check_options(&job.call, options));
    options = job.call.options;
    if (count > PTRDIFF_MAX / sizeof(float))
        return MXCVT_ERROR_TOO_LARGE;
    job.dst = flat_plane(dst, to, count);
    job.src = flat_plane(src, from, count);
    const Groups words = groups ? *groups : (Groups){0};
    const size_t word_bytes = groups ? divide_up(count, GROUP) * 4 : 0;
    const Buffer buffers[] = {{dst, job.dst.row_bytes},
                              {src, job.src.row_bytes},
                              {words.scale_words, word_bytes},
                              {words.random_words, words.random_words ? word_bytes : 0}};
    TRY(mxcvt_check_buffers(buffers, COUNT_OF(buffers), 1));

    job.to = to;
    job.from = from;
    job.groups = groups;
    const bool indirect = passes_through_f32(to, from), decoding = !indirect && !is_wide(from);
    const Geometry geometry = flat_geometry(groups ? GROUP : MXCVT_WHOLE_AXIS);
    mxcvt_plan_tiles(&job.tiling, &geometry, 1, count, count, decoding ? to : from,
                     indirect || options->rounding == MXCVT_ROUND_STOCHASTIC);
    const TypeInfo *element = &mxcvt_types[decoding ? from : to];
    job.codec = (Codec){
        .element = element,
        .stored_bits = element->bits,
        .block_shift = job.tiling.block_shift,
        .saturate = saturates(options->overflow, to),
        .scaled = groups != NULL,
    };
    mxcvt_run(convert_tiles, &job, job.tiling.tiles, count, options->threads);
    return MXCVT_OK;
}

static bool is_writable(mxcvt_type type) { return is_wide(type) || is_float_element(type); }

mxcvt_status mxcvt_convert(void *dst, mxcvt_type dst_type, const void *src, mxcvt_type src_type,
                           size_t count, const mxcvt_options *options) {
    if (!is_writable(dst_type) || !(is_writable(src_type) || src_type == MXCVT_E8M0))
        return MXCVT_ERROR_CONVERT_TYPE;
    return convert(dst, dst_type, src, src_type, count, NULL, options);
}

static mxcvt_status check_pk8_types(mxcvt_type element, mxcvt_type wide) {
    return !is_element(element) ? MXCVT_ERROR_ELEMENT_TYPE
           : !is_wide(wide)     ? MXCVT_ERROR_WIDE_TYPE
                                : MXCVT_OK;
}

mxcvt_status mxcvt_pk8_encode(void *dst, mxcvt_type dst_type, const void *src, mxcvt_type src_type,
                              size_t count, const float *scales, const uint32_t *random,
                              const mxcvt_options *options) {
    TRY(check_pk8_types(dst_type, src_type));
    if (random && !is_fp8(dst_type))
        return MXCVT_ERROR_RANDOM_WORDS;
    return convert(dst, dst_type, src, src_type, count, &(Groups){scales, 23, random}, options);
}

mxcvt_status mxcvt_pk8_decode(void *dst, mxcvt_type dst_type, const void *src, mxcvt_type src_type,
                              size_t count, const uint32_t *scale_words, unsigned scale_byte,
                              const mxcvt_options *options) {
    TRY(check_pk8_types(src_type, dst_type));
    if (scale_byte > 3)
        return MXCVT_ERROR_SCALE_BYTE;
    return convert(dst, dst_type, src, src_type, count,
                   &(Groups){scale_words, 8 * scale_byte, NULL}, options);
}
