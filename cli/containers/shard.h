/* One file's named tensors and metadata, whatever its container. */
#pragma once

#include "shape.h"
#include "support/file.h"

enum { MAX_TENSORS = 1000000 };

typedef LIST(struct Stored) Tensors;
typedef LIST(struct Shard) Shards;

typedef struct Shard {
    const char *name; /* within its folder */
    size_t number;
    bool is_unlisted; /* it holds a part of the model, though the index omits it */
    File file;
    Json *metadata;
    const struct GgufMetadata *gguf; /* all of it, of which `metadata` has only a few values */
    Tensors tensors;
    uint64_t data_start, data_size;
} Shard;

/* A tensor as a file holds it. */
typedef struct Stored {
    const char *name;
    const Dtype *dtype;
    Shape shape;
    const Shard *shard;
    uint64_t offset, size; /* within the shard's data */
    const void *content;   /* of one to be written, if the plan already knows it */
    bool claimed;          /* as a part of a quantized weight */
    bool is_requested;     /* of the disk, ahead of its use */
} Stored;

Stored *add_stored(Shard *shard, const char *name, const Dtype *dtype, Shape shape);

/* For a shard or an index. Loaders look for their extensions in lower case. */
static inline const char *usual_name(const char *name) {
    const bool is_usual =
        ends_with(name, ".safetensors") || ends_with(name, ".safetensors.index.json");
    return is_usual ? name : in_lower_case(name);
}

static inline uint64_t shard_size(const Shard *shard) {
    return shard->data_start + shard->data_size;
}

void read_stored(const Stored *tensor, void *buffer, size_t size, uint64_t offset);
void write_stored(const Stored *tensor, const void *buffer, size_t size, uint64_t offset);

/* Metadata holds only strings, so an object goes in as its text. Reading gives NULL for none. */
Json *metadata_object(const Shard *shard, const char *key);
void put_metadata_object(Shard *shard, const char *key, Json *object);
