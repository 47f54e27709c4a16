#include "layout.h"

#include "support/message.h"

const char *const static_activation_scales[] = {
    "*.input_scale",    "*.input_global_scale", "*.input_zero_point",
    "*.output_scale",   "*.activation_scale",   "*.input_scale_2",
    "*.input_scale_ub", "*.qscale_act",         NULL};

const Json *quantization_settings(const Files *files) {
    const Json *settings = model_setting(files->config, "quantization_config");
    return settings ? settings : value_at(files->config, "compression_config");
}

const Json *settings_of_method(const Files *files, const char *method) {
    const Json *settings = quantization_settings(files);
    return equal_in_any_case(string_at(settings, "quant_method"), method) ? settings : NULL;
}

void refuse_to_read(const Files *files, const char *what) {
    fail("%s: quantized with %s, which mxcvt cannot read; use the original model", files->path,
         what);
}

const Scheme *in_tiles(const Files *files, const Scheme *scheme, const Json *tile) {
    if (!tile)
        return scheme;
    const size_t rows = count_of(item_at(tile, 0)), cols = count_of(item_at(tile, 1));
    if (length_of(tile) != 2 || MIN(rows, cols) == 0 || MAX(rows, cols) > INT32_MAX)
        refuse_to_read(files, text("FP8 blocks of %s", compact_json(tile)));
    Scheme *tiled = COPY_OF(scheme);
    tiled->tile_rows = (uint32_t)rows;
    tiled->tile_cols = (uint32_t)cols;
    return tiled;
}

void claim_extra(List *extras, Stored *tensor) {
    if (!tensor->claimed)
        append(extras, tensor);
    tensor->claimed = true;
}

List one_loader(Loader loader, const char *remark) {
    List list = {0};
    if (remark)
        append(&loader.remarks, remark);
    append(&list, COPY_OF(&loader));
    return list;
}

List schemes_used(const Output *output) {
    List used = {0};
    FOR_EACH (const Entry, entry, output->entries) {
        if (entry->out.scheme && !find_scheme(&used, entry->out.scheme->format))
            append(&used, entry->out.scheme);
    }
    return used;
}

const Scheme *commonest_scheme(const Output *output) {
    const List used = schemes_used(output);
    const Scheme *commonest = NULL;
    double most = -1;
    FOR_EACH (const Scheme, scheme, used) {
        double elements = 0;
        FOR_EACH (const Entry, entry, output->entries) {
            if (entry->out.scheme && has_format(entry->out.scheme, scheme->format))
                elements += (double)shape_elements(&entry->source->shape);
        }
        commonest = elements > most ? scheme : commonest;
        most = MAX(most, elements);
    }
    return commonest;
}

const char *ragged_reason(const Weight *weight, size_t block) {
    return weight->cols % block ? "the block size does not divide its rows" : NULL;
}

const char *unquantizable(const Weight *weight, const Scheme *scheme, bool takes_stacks) {
    const mxcvt_format format = scheme_format(scheme);
    if (weight->dtype->block > 0)
        return text("in %s, which mxcvt does not decode", weight->dtype->name);
    if (!is_wide(weight->dtype->type) && !is_bare_fp8(weight))
        return "not f32, f16, bf16 or FP8";
    if (weight->shape.rank < 2 || (weight->shape.rank > 2 && !takes_stacks))
        return "not a matrix";
    if (weight->rows * weight->cols == 0)
        return "empty";
    if (format.block_rows == 1 && format.block_cols == MXCVT_WHOLE_AXIS && weight->cols > MAX_PIECE)
        return "rows of over 2^20 elements";
    return NULL;
}
