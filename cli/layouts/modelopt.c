/* NVIDIA's Model Optimizer. */
#include "layout.h"

#define SIDE_FILE "hf_quant_config.json"

static List schemes(void) {
    static const Scheme all[] = {
        {"nvfp4", .data = "", "_scale", "_scale_2"},
        {"fp8_tensor", .data = "", "_scale"},
    };
    return scheme_list(all, COUNT_OF(all));
}

static bool probe(const Files *files, Markers *markers) {
    markers->activation_scales = static_activation_scales;
    markers->has_cache_scales = markers->scales_all_codes = true;
    return (files->is_folder && exists(join_path(files->path, SIDE_FILE))) ||
           settings_of_method(files, "modelopt");
}

const Layout modelopt_layout = {"modelopt", schemes, probe, .side_file = SIDE_FILE};
