#include "scheme.h"

#include "support/message.h"

List scheme_list(const Scheme *schemes, size_t count) {
    List list = {0};
    for (size_t i = 0; i < count; i++)
        append(&list, &schemes[i]);
    return list;
}

const Scheme *find_scheme(const List *list, const char *name) {
    FOR_EACH (const Scheme, scheme, *list) {
        if (equal(scheme->format, name) || equal(scheme->label, name))
            return scheme;
    }
    return NULL;
}

mxcvt_format scheme_format(const Scheme *scheme) {
    mxcvt_format format;
    check(mxcvt_format_from_name(&format, scheme->format), scheme->format);
    format.packing = scheme->packing;
    format.scale_layout = scheme->scale_layout;
    return format;
}

bool is_four_bit(const Scheme *scheme) { return scheme_format(scheme).element == MXCVT_E2M1; }

mxcvt_status init_padded(mxcvt_tensor *whole, const Scheme *scheme, const mxcvt_format *format,
                         const Shape *shape) {
    const size_t padding = MAX(scheme->padding, 1);
    return mxcvt_tensor_init(whole, format, round_up(shape_rows(shape), padding),
                             round_up(shape_cols(shape), padding));
}
