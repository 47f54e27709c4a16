/* The list of layouts. */
#ifndef CLI_LAYOUTS_H
#define CLI_LAYOUTS_H

#include "layout.h"

/* In the order in which they are probed and preferred, up to NULL. */
extern const Layout *const layouts[];
/* The one that holds any format, the one that holds none, and the only one of its container. */
extern const Layout own_layout, plain_layout, gguf_layout;

/* NULL past the last. */
const Layout *writable_layout(size_t index);

/* Whether a layout describes itself there, so that it is stale in another checkpoint. */
bool is_layout_metadata(const char *key);
bool is_layout_file(const char *name);

#endif
