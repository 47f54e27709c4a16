#include "scheme.h"

#include "support/message.h"

Schemes scheme_list(const Scheme *schemes, size_t count) {
    Schemes list = NULL;
    for (size_t i = 0; i < count; i++)
        append(&list, &schemes[i]);
    return list;
}

const Scheme *find_scheme(Schemes list, const char *name) {
    FOR_EACH (const Scheme, scheme, list) {
        if (equal(scheme->format, name) || equal(scheme->label, name))
            return scheme;
    }
    return NULL;
}

const Scheme *conv1d_scheme(const Scheme *scheme) {
    Scheme *variant = COPY_OF(scheme);
    variant->transposed = true;
    variant->swaps_data = equal(scheme->data, scheme->by_module ? ".weight" : "");
    return variant;
}

mxcvt_format scheme_format(const Scheme *scheme) {
    mxcvt_format format;
    const char *name = has_format(scheme, Q8_0) ? "mxint8" : scheme->format;
    check(mxcvt_format_from_name(&format, name), name);
    format.packing = scheme->packing;
    format.scale_layout = scheme->scale_layout;
    if (scheme->tile_rows) {
        format.block_rows = scheme->tile_rows;
        format.block_cols = scheme->tile_cols;
    }
    return format;
}

unsigned element_bits(const Scheme *scheme) {
    const mxcvt_type element = scheme_format(scheme).element;
    return element == MXCVT_E2M1 ? 4 : element == MXCVT_E2M3 || element == MXCVT_E3M2 ? 6 : 8;
}

static char *beside(const char *weight_name, const char *suffix) {
    const size_t cut = ends_with(weight_name, ".weight") ? strlen(".weight") : 0;
    return text("%.*s%s", (int)(strlen(weight_name) - cut), weight_name, suffix);
}

char *tensor_name(const Scheme *scheme, const char *weight_name, const char *suffix) {
    const char *shard = scheme->shares_scale ? strstr(weight_name, ".shard_") : NULL;
    if (shard && suffix == scheme->scales)
        return text("%.*s%s", (int)(shard - weight_name), weight_name, suffix);
    return scheme->by_module ? beside(weight_name, suffix) : text("%s%s", weight_name, suffix);
}

char *input_scale_name(const Scheme *scheme, const char *weight_name) {
    return beside(weight_name, scheme->input_scale);
}

mxcvt_status init_padded(mxcvt_tensor *whole, const Scheme *scheme, const mxcvt_format *format,
                         const Shape *shape) {
    const size_t padding = MAX(scheme->padding, 1);
    return mxcvt_tensor_init(whole, format, round_up(shape_rows(shape), padding),
                             round_up(shape_cols(shape), padding));
}
