/* The files of a model's folder that hold weights, and that its index does not list. */
#pragma once

#include "containers/folder.h"

/* Adds those that hold a part of the model as shards, such as mtp.safetensors. Engines open them
 * too, so the config must describe them. */
void add_unlisted_shards(Files *files);

/* Fails if the path is a folder with a LoRA adapter. Its base alone would be another model. */
void refuse_adapter(const char *path);
