/* Models' names on the Hugging Face Hub. The command itself never uses the network. */
#pragma once

/* The name in OWNER/NAME, NAME or a model's address, or NULL if the text is none of those. */
const char *hub_name(const char *string);

/* The name of the model that has this path in huggingface_hub's cache, or NULL. */
const char *cached_model(const char *path);
