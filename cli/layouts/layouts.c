#include "layouts.h"

#include "support/message.h"

const char *layout_name(Layout layout) {
    static const char *const names[] = {
        "plain", "compressed-tensors", "comfyui", "mxcvt", "gpt-oss", "fp8", "modelopt"};
    return names[layout];
}

/* clang-format off */
static const Scheme schemes[] = {
    /* layout, format, label, then the suffixes of the data, the scales and the tensor scale */
    {LAYOUT_COMPRESSED_TENSORS, "nvfp4", "nvfp4-pack-quantized", "_packed", "_scale", "_global_scale",
     .divisor = true, .weights = {"tensor_group", 16}},
    {LAYOUT_COMPRESSED_TENSORS, "mxfp4", "mxfp4-pack-quantized", "_packed", "_scale",
     .weights = {"group", 32}, .activations = {"group", 32}},
    {LAYOUT_COMPRESSED_TENSORS, "mxfp8", "mxfp8-quantized", "", "_scale",
     .weights = {"group", 32}, .activations = {"group", 32}},
    {LAYOUT_COMPRESSED_TENSORS, "fp8_tensor", "float-quantized", "", "_scale",
     .weights = {"tensor", 0}, .activations = {"tensor", 0}},
    {LAYOUT_COMPRESSED_TENSORS, "fp8_channel", "float-quantized", "", "_scale",
     .weights = {"channel", 0}, .activations = {"token", 0}},
    {LAYOUT_COMPRESSED_TENSORS, "fp8_block", "float-quantized", "", "_scale",
     .weights = {"block", 0}, .activations = {"group", 128}},

    {LAYOUT_COMFYUI, "fp8_tensor", "float8_e4m3fn", "", "_scale", .padding = 1},
    {LAYOUT_COMFYUI, "nvfp4", "nvfp4", "", "_scale", "_scale_2",
     .padding = 16, .scale_layout = MXCVT_SCALES_CUBLAS, .packing = MXCVT_PACK_HIGH_FIRST},
    {LAYOUT_COMFYUI, "mxfp8", "mxfp8", "", "_scale",
     .padding = 32, .scale_layout = MXCVT_SCALES_CUBLAS},

    {LAYOUT_GPT_OSS,  "mxfp4",      .data = "_blocks", "_scales"},
    {LAYOUT_FP8,      "fp8_block",  .data = "", "_scale_inv"}, /* a multiplier, despite its name */
    {LAYOUT_FP8,      "fp8_tensor", .data = "", "_scale_inv"},
    {LAYOUT_FP8,      "fp8_tensor", .data = "", "_scale"},
    {LAYOUT_MODELOPT, "nvfp4",      .data = "", "_scale", "_scale_2"},
    {LAYOUT_MODELOPT, "fp8_tensor", .data = "", "_scale"},
};
/* clang-format on */

/* The data keeps the weight's name, as flat bytes. A loader that expects plain weights then stops
 * at the wrong shape, where a missing name would only make it warn. */
static Scheme *own_scheme(const char *format) {
    return NEW(Scheme, LAYOUT_MXCVT, format, .data = "", .scales = ".mxcvt_scales",
               .tensor_scale = equal(format, "nvfp4") ? ".mxcvt_tensor_scale" : NULL);
}

List schemes_of(Layout layout) {
    List list = {0};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (schemes[i].layout == layout)
            append(&list, &schemes[i]);
    }
    for (size_t i = 0; layout == LAYOUT_MXCVT && mxcvt_format_name(i); i++)
        append(&list, own_scheme(mxcvt_format_name(i)));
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

char *comfy_marker_name(const char *weight_name) {
    return text("%s.comfy_quant", without_suffix(weight_name, ".weight"));
}
