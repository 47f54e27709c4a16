#include "shape.h"

#include "support/message.h"

static const Dtype dtypes[] = {
    {"U8", 8, .type = MXCVT_NONE},
    {"BF16", 16, .type = MXCVT_BF16},
    {"F16", 16, .type = MXCVT_F16},
    {"F32", 32, .type = MXCVT_F32},
    {"F8_E4M3", 8, .type = MXCVT_E4M3},
    {"F8_E5M2", 8, .type = MXCVT_E5M2},
    {"F8_E8M0", 8, .type = MXCVT_E8M0},
    {"F8_E4M3FNUZ", 8, .type = MXCVT_E4M3FNUZ},
    {"F8_E5M2FNUZ", 8, .type = MXCVT_E5M2FNUZ},
    {"F4", 4, .type = MXCVT_NONE},
    {"F6_E2M3", 6, .type = MXCVT_NONE},
    {"F6_E3M2", 6, .type = MXCVT_NONE},
    {"BOOL", 8, .type = MXCVT_NONE},
    {"I8", 8, .type = MXCVT_NONE},
    {"I16", 16, .type = MXCVT_NONE},
    {"U16", 16, .type = MXCVT_NONE},
    {"I32", 32, .type = MXCVT_NONE},
    {"U32", 32, .type = MXCVT_NONE},
    {"I64", 64, .type = MXCVT_NONE},
    {"U64", 64, .type = MXCVT_NONE},
    {"F64", 64, .type = MXCVT_NONE},
    {"C64", 64, .type = MXCVT_NONE},
};

const Dtype *dtype_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        if (equal(dtypes[i].name, name))
            return &dtypes[i];
    }
    return NULL;
}

/* Bytes, for a type that has no dtype of its own. */
const Dtype *dtype_of(mxcvt_type type) {
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        if (dtypes[i].type == type)
            return &dtypes[i];
    }
    return &dtypes[0];
}

size_t shape_rows(const Shape *shape) {
    size_t rows = 1;
    for (size_t i = 0; i + (shape->rank > 1) < shape->rank; i++)
        rows *= shape->dims[i];
    return rows;
}

size_t shape_cols(const Shape *shape) { return shape->rank > 1 ? shape->dims[shape->rank - 1] : 1; }

size_t shape_elements(const Shape *shape) { return shape_rows(shape) * shape_cols(shape); }

Shape swapped_shape(Shape shape) {
    const size_t last = shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] = shape.dims[shape.rank - 2];
    shape.dims[shape.rank - 2] = last;
    return shape;
}

bool same_shape(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

Json *shape_json(const Shape *shape) {
    Json *dims = new_array();
    for (size_t i = 0; i < shape->rank; i++)
        push(dims, new_count(shape->dims[i]));
    return dims;
}

char *shape_text(const Shape *shape) {
    char dims[MAX_RANK * sizeof "18446744073709551615, "] = "", *end = dims;
    for (size_t i = 0; i < shape->rank; i++)
        end += sprintf(end, "%s%zu", i ? ", " : "", shape->dims[i]);
    return text("[%s]", dims);
}

void check_shape(const Shape *shape, const char *path, const char *name) {
    /* With room to count its bits, whichever dimensions are zero. */
    size_t bound = 256;
    for (size_t i = 0; i < shape->rank; i++) {
        if (__builtin_mul_overflow(bound, MAX(shape->dims[i], 1), &bound))
            fail("%s: %s has an impossible shape; the file is damaged", path, name);
    }
}

Shape parse_shape(const Json *dims, const char *path, const char *name) {
    if (!is_array(dims))
        fail("%s: %s has no shape; the file is damaged", path, name);
    Shape shape = {.rank = length_of(dims)};
    if (shape.rank > MAX_RANK)
        fail("%s: %s has more than the limit of %d dimensions", path, name, MAX_RANK);
    for (size_t i = 0; i < shape.rank; i++)
        shape.dims[i] = is_count(item_at(dims, i)) ? count_of(item_at(dims, i)) : SIZE_MAX;
    check_shape(&shape, path, name);
    return shape;
}
