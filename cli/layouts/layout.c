#include "layout.h"

#include "support/message.h"

const char *const static_activation_scales[] = {"*.input_scale",      "*.input_global_scale",
                                                "*.input_zero_point", "*.output_scale",
                                                "*.activation_scale", NULL};

const Json *settings_of_method(const Files *files, const char *method) {
    const Json *settings = model_setting(files->config, "quantization_config");
    return equal(string_at(settings, "quant_method"), method) ? settings : NULL;
}

void refuse_to_read(const Files *files, const char *what) {
    fail("%s: quantized with %s, which mxcvt cannot read; use the original model", files->path,
         what);
}

bool is_128_square(const Json *block) {
    return length_of(block) == 2 && count_of(item_at(block, 0)) == 128 &&
           count_of(item_at(block, 1)) == 128;
}

const char *unquantizable(const Weight *weight, const Scheme *scheme, bool takes_stacks) {
    const mxcvt_format format = scheme_format(scheme);
    if (!is_wide(weight->dtype->type))
        return "not f32, f16 or bf16";
    if (weight->shape.rank < 2 || (weight->shape.rank > 2 && !takes_stacks))
        return "not a matrix";
    if (weight->rows * weight->cols == 0)
        return "empty";
    if (format.block_rows == 1 && format.block_cols == MXCVT_WHOLE_AXIS && weight->cols > MAX_PIECE)
        return "rows of over 2^20 elements";
    return NULL;
}
