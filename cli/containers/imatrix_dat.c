/* A count of entries, and for each: a name's length, the name, a count of calls, a count of values,
 * and the values. All numbers have 32 bits. What follows the entries names the text. */
#include "imatrix_dat.h"

#include "support/message.h"

enum { MAX_NAME = 1024 };

/* It has no magic number. In safetensors, the second word is zero. */
bool is_imatrix_dat(const char *path) {
    const File file = open_file(path);
    uint32_t start[2] = {0};
    read_at(&file, start, MIN((size_t)file.status.size, sizeof start), 0);
    close_handle(file.handle);
    return start[0] - 1 < MAX_TENSORS && start[1] - 1 < MAX_NAME;
}

/* Returns where they start. */
static uint64_t pass_bytes(Shard *shard, uint64_t size) {
    shard->data_size += size;
    if (shard->data_size > shard->file.status.size)
        fail("%s: truncated; download or copy it again", shard->file.path);
    return shard->data_size - size;
}

static uint32_t take_word(Shard *shard) {
    uint32_t word;
    read_at(&shard->file, &word, sizeof word, pass_bytes(shard, sizeof word));
    return word;
}

Shard *read_imatrix_dat(const char *path) {
    Shard *shard = NEW(Shard, .name = last_name_of(path), .file = open_file(path));
    for (uint32_t left = take_word(shard); left > 0; left--) {
        char name[MAX_NAME + 1] = "";
        const uint32_t length = take_word(shard);
        if (length > MAX_NAME)
            fail("%s: a name is longer than the limit of %d bytes", path, MAX_NAME);
        read_at(&shard->file, name, length, pass_bytes(shard, length));
        take_word(shard);
        Stored *sums = add_stored(shard, text("%s" IMATRIX_SUMS, name), dtype_of(MXCVT_F32),
                                  (Shape){1, {take_word(shard)}});
        sums->offset = pass_bytes(shard, sums->size);
    }
    return shard;
}
