#include "shard.h"

Stored *add_stored(Shard *shard, const char *name, const Dtype *dtype, Shape shape) {
    Stored *tensor = NEW(Stored, .name = name, .dtype = dtype, .shape = shape, .shard = shard,
                         .size = bytes_for(dtype, shape_elements(&shape)));
    append(&shard->tensors, tensor);
    return tensor;
}

void read_stored(const Stored *tensor, void *buffer, size_t size, uint64_t offset) {
    const Shard *shard = tensor->shard;
    read_at(&shard->file, buffer, size, shard->data_start + tensor->offset + offset);
}

void write_stored(const Stored *tensor, const void *buffer, size_t size, uint64_t offset) {
    const Shard *shard = tensor->shard;
    write_at(&shard->file, buffer, size, shard->data_start + tensor->offset + offset);
}

Json *metadata_object(const Shard *shard, const char *key) {
    const char *json = string_at(shard->metadata, key);
    return json ? parse_object(json, strlen(json), text("%s: metadata %s", shard->file.path, key))
                : NULL;
}

void put_metadata_object(Shard *shard, const char *key, Json *object) {
    char *json = compact_json(object);
    release_json(object);
    put(shard->metadata, key, new_string(json));
    release(json);
}
