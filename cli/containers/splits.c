#include "splits.h"

#include <stdlib.h>

#include "support/message.h"

#define NUMBER "[0-9][0-9][0-9][0-9][0-9]"

size_t named_splits(const char *path) {
    return matches_any(in_lower_case(path), "*-" NUMBER "-of-" NUMBER ".gguf")
               ? strtoul(strrchr(path, '-') + 1, NULL, 10)
               : 0;
}

char *split_path(const char *path, size_t number) {
    const int stem = (int)(strlen(path) - strlen("00001-of-00003.gguf"));
    return text("%.*s%05zu%s", stem, path, number + 1, path + stem + strlen("00001"));
}

char *first_split_path(const char *path, size_t splits) {
    if (splits > UINT16_MAX)
        fail("%s: GGUF allows at most %d splits; raise --max-shard-size", path, UINT16_MAX);
    const size_t stem = strlen(path) - (has_extension(path, ".gguf") ? strlen(".gguf") : 0);
    return text("%.*s-00001-of-%05zu.gguf", (int)stem, path, splits);
}

Shards read_splits(const char *path) {
    Shard *named = read_gguf(path);
    const size_t count = count_at(named->metadata, GGUF_SPLIT_COUNT);
    Shards shards = NULL;
    if (count <= 1) {
        append(&shards, named);
        return shards;
    }
    if (named_splits(path) != count)
        fail("%s: one of %zu splits, so its name must end like -00001-of-%05zu.gguf", path, count,
             count);

    uint64_t headers = 0, tensors = 0;
    for (size_t i = 0; i < count; i++) {
        const char *other = split_path(path, i);
        if (!exists(other))
            fail("%s: missing, though the model has %zu splits; download it", other, count);
        Shard *shard = equal(other, path) ? named : read_gguf(other);
        if (count_at(shard->metadata, GGUF_SPLIT_NUMBER) != i ||
            count_at(shard->metadata, GGUF_SPLIT_COUNT) != count)
            fail("%s: is not the split that its name says; download the model again", other);
        if ((headers += shard->data_start) > MAX_GGUF_HEADER)
            fail("%s: its headers are larger than the limit of %d bytes", path, MAX_GGUF_HEADER);
        tensors += arrlenu(shard->tensors);
        append(&shards, shard);
    }
    if (tensors != count_at(shards[0]->metadata, GGUF_SPLIT_TENSORS))
        fail("%s: its splits do not hold the tensors that it counts; download the model again",
             path);
    return shards;
}

void mark_split(Shard *shard, size_t splits, size_t all_tensors) {
    put(shard->metadata, GGUF_SPLIT_NUMBER, splits > 1 ? new_count(shard->number) : NULL);
    put(shard->metadata, GGUF_SPLIT_COUNT, splits > 1 ? new_count(splits) : NULL);
    put(shard->metadata, GGUF_SPLIT_TENSORS, splits > 1 ? new_count(all_tensors) : NULL);
}
