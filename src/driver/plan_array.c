/* Describes a call on a flat array as a walk over one row. A cast has no scale, and packed-8 has a
 * given one for each block of 8. */
#include "scalar/number.h"
#include "small_input.h"

/* An f32 has no bits to spare for rounding to f32, and too few for the noise of a wide type. So
 * this reads the f64 itself, to round it toward zero or stochastically. */
static void cast_f64(uint8_t *dst, const uint8_t *src, size_t count, const float *factors,
                     const void *noise, const Codec *codec) {
    (void)factors;
    const mxcvt_rounding rounding = noise ? MXCVT_ROUND_STOCHASTIC : MXCVT_ROUND_ZERO;
    const size_t size = codec->element->bits / 8;
    for (size_t i = 0; i < count; i++) {
        const uint32_t code = mxcvt_code_of(read_f64(src, i), codec->element, rounding,
                                            noise_at(noise, i, rounding), codec->saturate);
        memcpy(dst + i * size, &code, size);
    }
}

static void narrow_to_nearest(uint8_t *restrict dst, const uint8_t *restrict src, size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy(dst + i * sizeof(float), &(float){(float)read_f64(src, i)}, sizeof(float));
}

static void pick_kernel(Walk *walk, mxcvt_type to) {
    const mxcvt_rounding rounding = walk->call.options->rounding;
    const WideKernels *kernels = kernels_for(walk->call.kernels, walk->wide);
    walk->encode = walk->pk8 && walk->pk8->random ? kernels->encode_with_words
                   : is_wide(to)                  ? kernels->cast[rounding]
                                                  : kernels->encode[rounding];
    if (walk->type != MXCVT_F64)
        return;
    if (to == MXCVT_F32 && rounding == MXCVT_ROUND_NEAREST)
        walk->src.narrow = narrow_to_nearest;
    else if (to == MXCVT_F32 || (is_wide(to) && rounding == MXCVT_ROUND_STOCHASTIC))
        walk->encode = cast_f64;
    else
        walk->src.narrow = walk->call.kernels->narrow_to_odd;
}

static Plane flat_plane(const void *array, mxcvt_type type, size_t count) {
    const unsigned bits = mxcvt_types[type].bits;
    return (Plane){(uint8_t *)array, packed_size(count, bits), bits, {0, NULL}, NULL};
}

void mxcvt_convert_array(const Call *call, void *dst, mxcvt_type to, const void *src,
                         mxcvt_type from, size_t count, const Pk8Words *pk8) {
    const mxcvt_options *options = call->options;
    const bool decodes = is_element(from) && is_wide(to),
               through_f32 = !decodes && !is_source(from);
    const TypeInfo *element = &mxcvt_types[decodes ? from : to];
    Walk walk;
    walk.call = *call;
    walk.type = decodes ? to : from;
    walk.wide = is_wide(walk.type) ? walk.type : MXCVT_F32;
    walk.setup.codec = (Codec){element, element->bits, .saturate = saturates(options->overflow, to),
                               .scaled = pk8};
    walk.setup.rule = (ScaleRule){element, &mxcvt_types[MXCVT_E8M0], .tensor_scale = 1};
    uint8_t unused[MAX_SMALL_INPUT / MX_BLOCK];
    if (count <= MAX_SMALL_INPUT && count % MX_BLOCK == 0 && !pk8 && is_wide(from) &&
        !is_wide(to) && encode_small_mx(&walk, &(Run){dst, src, count, .scales = unused}))
        return;

    walk.matrix = NULL;
    walk.pk8 = pk8;
    walk.cols = count;
    walk.scale = pk8 ? MXCVT_E8M0 : MXCVT_NONE;
    walk.scale_rule = MXCVT_SCALE_GIVEN;
    walk.shared_factor = 1;
    walk.gguf = false;
    walk.src = flat_plane(src, from, count);
    walk.dst = flat_plane(dst, to, count);
    walk.threads = threads_of(call);
    const Geometry geometry = flat_geometry(pk8 ? PK8_BLOCK : MXCVT_WHOLE_AXIS);
    mxcvt_plan_tiles(&walk.tiling, &geometry, 1, count, count, through_f32 ? MXCVT_F32 : walk.type,
                     through_f32 || options->rounding == MXCVT_ROUND_STOCHASTIC);
    if (decodes) {
        mxcvt_decode_walk(&walk);
    } else {
        pick_kernel(&walk, to);
        mxcvt_encode_walk(&walk);
    }
}
