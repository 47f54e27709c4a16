#include "layout.h"

#include "support/message.h"

const char static_activation_scales[] =
    "*.input_scale *.input_global_scale *.input_zero_point *.output_scale *.activation_scale "
    "*.input_scale_2 *.input_scale_ub *.qscale_act";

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

void claim_extra(Tensors *extras, Stored *tensor) {
    if (!tensor->claimed)
        append(extras, tensor);
    tensor->claimed = true;
}

void mark_stacks(const Output *output, Entries entries, Shard *shard) {
    (void)entries;
    if (shard->number == 0)
        record_stacks(output->model, output->stacks, shard);
}

FormatGroup *find_group(const Output *output, const char *format) {
    FOR_EACH (FormatGroup, group, output->groups) {
        if (has_format(group->scheme, format))
            return group;
    }
    return NULL;
}

const Scheme *commonest_scheme(const Output *output) {
    const FormatGroup *commonest = NULL;
    FOR_EACH (const FormatGroup, group, output->groups)
        commonest = !commonest || group->elements > commonest->elements ? group : commonest;
    return commonest ? commonest->scheme : NULL;
}
