/* A checkpoint that no other layout owns, and that is therefore not quantized or not readable. */
#include "layout.h"

static bool probe(const Files *files, Markers *markers) {
    (void)markers;
    const Json *settings = quantization_settings(files);
    const char *method = string_at(settings, "quant_method");
    if (length_of(settings) > 0)
        refuse_to_read(files, method ? method : "an unnamed method");
    return true;
}

const Layout plain_layout = {"plain", .probe = probe, .has_bare_fp8 = true};
