/* A checkpoint that no other layout owns, and that is therefore not quantized or not readable. */
#include "layout.h"

static List schemes(void) { return (List){0}; }

static bool probe(const Files *files, Markers *markers) {
    (void)markers;
    const Json *settings = model_setting(files->config, "quantization_config");
    const char *method = string_at(settings, "quant_method");
    if (length_of(settings) > 0)
        refuse_to_read(files, method ? method : "an unnamed method");
    return true;
}

const Layout plain_layout = {"plain", schemes, .probe = probe};
