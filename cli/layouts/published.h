/* The forms that DeepSeek, Qwen, Meta, ModelOpt and Quark publish. All pack low first and
 * store multipliers, so types and shapes tell them apart, and one checkpoint may mix them. */
#pragma once

#include "layout.h"

/* `tile` is the config's [rows, columns] for FP8, and `fp6` the one format of six bits that it
 * names. Either may be NULL. */
void expect_published(const Files *files, Markers *markers, const Json *tile, const char *fp6);
/* For a config that would say so if the KV cache had scales. Without its word, a tensor named like
 * one is the model's own. */
void expect_declared_cache(Markers *markers, const Json *settings);
