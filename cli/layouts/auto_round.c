/* Intel's AutoRound, which is only read. Its floats have compressed-tensors' names. */
#include "layout.h"

static bool probe(const Files *files, Markers *markers) {
    static const Scheme all[] = {
        {"mxfp4", .data = "_packed", "_scale"},
        {"mxfp8", .data = "", "_scale"},
        {"nvfp4", .data = "_packed", "_scale", "_global_scale", ".input_global_scale",
         .divisor = true},
    };
    const Json *settings = settings_of_method(files, "auto-round");
    const char *type = string_at(settings, "data_type");
    if (!settings)
        return false;
    if (!type || !(starts_with(type, "mx_fp") || starts_with(type, "nv_fp")))
        refuse_to_read(files, text("AutoRound's %s", type ? type : "integers"));
    FOR_EACH_MEMBER (setting, settings) {
        const bool rotates = strstr(setting.key, "rotation") || strstr(setting.key, "hadamard") ||
                             strstr(setting.key, "transform") || strstr(setting.key, "spinquant");
        if (rotates && length_of(setting.value) > 0)
            refuse_to_read(files, text("AutoRound's %s", setting.key));
    }
    *markers = (Markers){.schemes = scheme_list(all, COUNT_OF(all)),
                         .activation_scales = static_activation_scales,
                         .scales_all_codes = true};
    const size_t bits = count_at(settings, "act_bits");
    if (bits == 4 || bits == 8)
        append(&markers->dynamic_formats, bits == 4 ? "mxfp4" : "mxfp8");
    return true;
}

const Layout auto_round_layout = {"auto-round", .probe = probe,
                                  .side_file = "quantization_config.json", .fuses = true};
