#include "layouts.h"

/* clang-format off */
const Layout *const layouts[] = {
    &gguf_layout, &own_layout, &comfyui_layout, &mlx_layout, &torchao_layout, &quark_layout,
    &auto_round_layout, &modelopt_layout, &gpt_oss_layout, &compressed_tensors_layout, &fp8_layout,
    &plain_layout, NULL};
/* clang-format on */

const Layout *writable_layout(size_t index) {
    const Layout *const *layout = layouts;
    while (*layout && !((*layout)->schemes && index-- == 0))
        layout++;
    return *layout;
}

bool is_layout_metadata(const char *key) {
    const Layout *const *layout = layouts;
    while (*layout && !equal((*layout)->metadata_key, key))
        layout++;
    return *layout || equal(key, FAMILY_METADATA_KEY);
}

bool is_layout_file(const char *name) {
    const Layout *const *layout = layouts;
    while (*layout && !equal((*layout)->side_file, name))
        layout++;
    return *layout != NULL;
}
