/* The safetensors container: reading a header, and laying one out. */
#ifndef CLI_SAFETENSORS_H
#define CLI_SAFETENSORS_H

#include "shape.h"
#include "support/file.h"

enum { MAX_TENSORS = 1000000 };

typedef struct Shard {
    const char *name; /* within its folder */
    size_t number;
    File file;
    Json *metadata;
    List tensors; /* of Stored */
    uint64_t data_start, data_size;
} Shard;

/* A tensor as a file holds it. */
typedef struct Stored {
    const char *name;
    const Dtype *dtype;
    Shape shape;
    const Shard *shard;
    uint64_t offset, size; /* within the shard's data */
    bool claimed;          /* as a part of a quantized weight */
} Stored;

Shard *read_shard(const char *path);

Stored *add_stored(Shard *shard, const char *name, const Dtype *dtype, Shape shape);
/* Places the shard's tensors, and returns its first data_start bytes. */
char *lay_out_shard(Shard *shard);

static inline void read_stored(const Stored *tensor, void *buffer, size_t size, uint64_t offset) {
    read_at(&tensor->shard->file, buffer, size,
            tensor->shard->data_start + tensor->offset + offset);
}

static inline void write_stored(const Stored *tensor, const void *buffer, size_t size,
                                uint64_t offset) {
    write_at(&tensor->shard->file, buffer, size,
             tensor->shard->data_start + tensor->offset + offset);
}

#endif
