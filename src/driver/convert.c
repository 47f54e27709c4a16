/* Flat arrays: mxcvt_convert, and packed-8, which is a cast with a scale for each group of 8. */
#include "check.h"
#include "core/noise.h"
#include "decode_lut.h"
#include "output.h"
#include "plan.h"
#include "scalar/number.h"
#include "small_input.h"
#include "threads.h"

enum { GROUP = 8 };

/* What only packed-8 has. */
typedef struct Groups {
    const uint8_t *scale_words;
    unsigned scale_shift; /* of the E8M0 code within its word */
    const uint8_t *random_words;
} Groups;

typedef struct ConvertJob {
    Call call;
    mxcvt_type to, from;  /* as kernels take them */
    const Groups *groups; /* or NULL */
    Plane dst, src;
    Tiling tiling;
    StoreMode route;
    Codec codec;
} ConvertJob;

typedef struct Scratch {
    Output output;
    _Alignas(64) uint8_t src[STAGE_BYTES];
    union {
        struct {
            float between[MAX_STAGED]; /* narrow to narrow passes through f32, which is exact */
            uint16_t noise[1 + MAX_STAGED + SLACK];
            uint32_t words[MAX_TILE_BLOCKS + SLACK];
        };
        DecodeLuts painter; /* for widening */
    };
    uint8_t codes[MAX_TILE_BLOCKS + SLACK];
    float factors[MAX_TILE_BLOCKS + SLACK];
    Plan plan;
    QuantizeShortcut *fused;
} Scratch;

static void load_groups(const ConvertJob *job, Scratch *s, const Tile *tile) {
    const Groups groups = *job->groups;
    const size_t first = 4 * tile->first_block, size = 4 * tile->blocks;
    prefetch(groups.scale_words + first, 2 * size, size);
    job->call.kernels->pick_codes(s->codes, groups.scale_words + first, tile->blocks,
                                  groups.scale_shift);
    memset(s->codes + tile->blocks, E8M0_ONE, RUN_MULTIPLE);
    if (groups.random_words) {
        memcpy(s->words, groups.random_words + first, size);
        memset(s->words + tile->blocks, 0, RUN_MULTIPLE / GROUP * sizeof *s->words);
    }
}

/* The fused slot has no use for them, so they are not made sooner. */
static const float *find_factors(const ConvertJob *job, Scratch *s, const Span *span) {
    if (job->groups) {
        const size_t padded = round_up(span->count / GROUP, RUN_MULTIPLE / 2);
        job->call.kernels->expand_e8m0(s->factors, s->codes + span->block, padded);
        if (is_wide(job->from))
            job->call.kernels->reciprocals(s->factors, padded, 1);
    }
    return s->factors;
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

static const uint16_t *make_noise(const ConvertJob *job, Scratch *s, const Span *span) {
    const mxcvt_options *options = job->call.options;
    if (options->rounding == MXCVT_ROUND_STOCHASTIC)
        mxcvt_fill_noise(job->call.kernels, s->noise + 1, span->count, options->seed,
                         options->first_index + span->col);
    return s->noise + 1;
}

static void narrow(const ConvertJob *job, Scratch *s, uint8_t *dst, const uint8_t *src,
                   mxcvt_type from, const Span *span) {
    const mxcvt_options *options = job->call.options;
    const WideKernels *kernels = kernels_for(job->call.kernels, from);
    const Codec *codec = &s->plan.codec;
    if (job->groups && job->groups->random_words) {
        kernels->encode_with_words(dst, src, span->count, find_factors(job, s, span),
                                   s->words + span->block, codec);
        return;
    }
    if (s->fused && span->count >= MIN_FUSED_RUN &&
        s->fused(dst, s->codes + span->block, src, span->count, &s->plan))
        return;

    const uint16_t *noise = make_noise(job, s, span);
    if (is_wide(job->to))
        kernels->cast[options->rounding](dst, src, span->count, noise, codec);
    else
        kernels->encode[options->rounding](dst, src, span->count, find_factors(job, s, span), noise,
                                           codec);
}

/* An f32 has no bits to spare for rounding to f32, and too few for the noise of a wide type. */
static bool needs_all_of_f64(const ConvertJob *job) {
    return job->src.narrow == job->call.kernels->narrow_to_odd &&
           (job->to == MXCVT_F32 ||
            (is_wide(job->to) && job->call.options->rounding == MXCVT_ROUND_STOCHASTIC));
}

static void cast_all_of_f64(const ConvertJob *job, Scratch *s, uint8_t *dst, const Span *span) {
    const mxcvt_rounding rounding = job->call.options->rounding;
    const uint8_t *src = span_address(&job->src, span);
    const uint16_t *noise = make_noise(job, s, span);
    const size_t size = wide_size(job->to);
    for (size_t i = 0; i < span->cols; i++) {
        const uint32_t code = mxcvt_code_of(read_f64(src, i), job->codec.element, rounding,
                                            noise_at(noise, i, rounding), job->codec.saturate);
        memcpy(dst + i * size, &code, size);
    }
}

static void narrow_to_nearest(uint8_t *restrict dst, const uint8_t *restrict src, size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy(dst + i * sizeof(float), &(float){(float)read_f64(src, i)}, sizeof(float));
}

static void convert_span(const ConvertJob *job, Scratch *s, const Span *span) {
    const uint8_t *src = read_span(s->src, &job->src, span);
    uint8_t *dst = begin_write(&s->output, span, &s->plan.codec);
    if (needs_all_of_f64(job)) {
        cast_all_of_f64(job, s, dst, span);
    } else if (passes_through_f32(job->to, job->from)) {
        widen(job, s, src, span);
        narrow(job, s, dst, (const uint8_t *)s->between, MXCVT_F32, span);
    } else if (is_wide(job->from)) {
        narrow(job, s, dst, src, job->from, span);
    } else if (!paint_run(&s->painter, dst, src, span->count, 0, &s->plan.codec)) {
        kernels_for(job->call.kernels, job->to)
            ->decode(dst, src, span->count, find_factors(job, s, span), &s->plan.codec);
    }
    end_write(&s->output, span);
}

static void plan_shortcuts(const ConvertJob *job, Scratch *s) {
    const size_t count = job->tiling.cols;
    s->plan.codec = job->codec;
    s->plan.lookahead = (Lookahead){RUN_BYTES, FAR_AHEAD};
    s->fused = NULL;
    if (is_wide(job->from) && !is_wide(job->to)) {
        const ScaleRule rule = {job->codec.element, &mxcvt_types[MXCVT_E8M0], .tensor_scale = 1};
        s->fused = mxcvt_make_plan(&s->plan, &job->call, job->from, count, &job->codec, &rule);
    } else if (!is_wide(job->from) && !passes_through_f32(job->to, job->from)) {
        mxcvt_plan_painting(&s->painter, job->call.kernels, job->to, &job->codec, count);
        mxcvt_paint_by_factors(&s->painter, s->factors, 1);
    }
}

static void convert_tiles(void *argument, size_t first, size_t end) {
    const ConvertJob *job = argument;
    Scratch s;
    s.codes[0] = E8M0_ONE;
    s.factors[0] = 1;
    open_output(&s.output, &job->dst, job->route, job->call.kernels);
    plan_shortcuts(job, &s);
    FOR_EACH_TILE (tile, &job->tiling, first, end) {
        if (job->groups)
            load_groups(job, &s, &tile);
        FOR_EACH_SPAN (span, &job->tiling, &tile)
            convert_span(job, &s, &span);
    }
    close_output(&s.output);
}

static Plane flat_plane(const void *array, mxcvt_type type, size_t count) {
    const unsigned bits = mxcvt_types[type].bits;
    return (Plane){(uint8_t *)array, packed_size(count, bits), bits, {0, NULL}, NULL};
}

static mxcvt_status convert(void *dst, mxcvt_type to, const void *src, mxcvt_type source,
                            size_t count, const Groups *groups, const mxcvt_options *options) {
    const mxcvt_type from = as_staged(source);
    ConvertJob job;
    TRY(mxcvt_check_options(&job.call, options));
    options = job.call.options;
    if (count > PTRDIFF_MAX / MAX(source_bytes(source), sizeof(float)))
        return MXCVT_ERROR_TOO_LARGE;
    job.dst = flat_plane(dst, to, count);
    job.src = flat_plane(src, source, count);
    if (source == MXCVT_F64)
        job.src.narrow = to == MXCVT_F32 && options->rounding == MXCVT_ROUND_NEAREST
                             ? narrow_to_nearest
                             : job.call.kernels->narrow_to_odd;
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
    const TypeInfo *element = &mxcvt_types[decoding ? from : to];
    job.codec = (Codec){
        .element = element,
        .stored_bits = element->bits,
        .saturate = saturates(options->overflow, to),
        .scaled = groups != NULL,
    };
    if (!groups && is_wide(source) && !is_wide(to) &&
        mxcvt_cast_few(&job.call, dst, src, from, count, &job.codec))
        return MXCVT_OK;

    const Geometry geometry = flat_geometry(groups ? GROUP : MXCVT_WHOLE_AXIS);
    mxcvt_plan_tiles(&job.tiling, &geometry, 1, count, count,
                     decoding   ? to
                     : indirect ? MXCVT_F32
                                : source,
                     indirect || options->rounding == MXCVT_ROUND_STOCHASTIC);
    job.route = mxcvt_choose_store_mode(&job.tiling, &job.dst);
    job.codec.block_shift = job.tiling.block_shift;
    mxcvt_run(convert_tiles, &job, job.tiling.tiles, count, options->threads);
    return MXCVT_OK;
}

static bool is_writable(mxcvt_type type) { return is_wide(type) || is_float_element(type); }

mxcvt_status mxcvt_convert(void *dst, mxcvt_type dst_type, const void *src, mxcvt_type src_type,
                           size_t count, const mxcvt_options *options) {
    if (!is_writable(dst_type) ||
        !(is_writable(src_type) || src_type == MXCVT_E8M0 || src_type == MXCVT_F64))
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
    return convert(dst, dst_type, src, src_type, count,
                   &(Groups){(const uint8_t *)scales, 23, (const uint8_t *)random}, options);
}

mxcvt_status mxcvt_pk8_decode(void *dst, mxcvt_type dst_type, const void *src, mxcvt_type src_type,
                              size_t count, const uint32_t *scale_words, unsigned scale_byte,
                              const mxcvt_options *options) {
    TRY(check_pk8_types(src_type, dst_type));
    if (scale_byte > 3)
        return MXCVT_ERROR_SCALE_BYTE;
    return convert(dst, dst_type, src, src_type, count,
                   &(Groups){(const uint8_t *)scale_words, 8 * scale_byte, NULL}, options);
}
