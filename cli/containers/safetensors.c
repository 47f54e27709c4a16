#include "safetensors.h"

#include <inttypes.h>

#include "support/message.h"

enum { LENGTH_BYTES = 8 };

/* ---- Reading ---- */

static const struct {
    const char *start, *advice;
} other_files[] = {
    {"version https://git-lfs", "a Git LFS pointer, not the weights; run `git lfs pull`"},
    {"PK\3\4", "a PyTorch pickle; save the model as safetensors first"},
    {"\x80\2", "a pickle; save the model as safetensors first"},
    {"\x80\3", "a pickle; save the model as safetensors first"},
    {"\x80\4", "a pickle; save the model as safetensors first"},
    {"\x80\5", "a pickle; save the model as safetensors first"},
    {"GGUF", "a GGUF file under another name; name the file itself, not its folder"},
    {"<", "a web page, not the weights; download the file again"},
};

static uint64_t read_header_size(const File *file) {
    const uint64_t file_size = file->status.size;
    char start[32] = {0};
    uint64_t size;
    read_at(file, start, MIN(file_size, sizeof start - 1), 0);
    memcpy(&size, start, sizeof size);

    /* A header's length may begin like any of those, but they go on to a far larger one. */
    if (size > MAX_JSON_BYTES) {
        for (size_t i = 0; i < COUNT_OF(other_files); i++) {
            if (starts_with(start, other_files[i].start))
                fail("%s: this is %s", file->path, other_files[i].advice);
        }
        if (size > UINT32_MAX)
            fail("%s: not a safetensors file; name one, a GGUF file, or a model's folder",
                 file->path);
        fail("%s: its header is larger than the limit of %d bytes", file->path, MAX_JSON_BYTES);
    }
    if (LENGTH_BYTES + size > file_size)
        fail("%s: truncated within its header; download or copy it again", file->path);
    return size;
}

static void read_entry(Shard *shard, const char *name, const Json *entry) {
    const char *path = shard->file.path, *dtype_name = string_at(entry, "dtype");
    const Json *offsets = value_at(entry, "data_offsets");
    const uint64_t begin = count_of(item_at(offsets, 0)), end = count_of(item_at(offsets, 1));
    if (!dtype_name || length_of(offsets) != 2 || !is_count(item_at(offsets, 0)) ||
        !is_count(item_at(offsets, 1)))
        fail("%s: %s lacks a dtype or its offsets; the file is damaged", path, name);
    const Dtype *dtype = dtype_named(dtype_name);
    if (!dtype)
        fail("%s: %s has the dtype %s, which this version does not know", path, name, dtype_name);

    const Shape shape = parse_shape(value_at(entry, "shape"), path, name);
    Stored *tensor = add_stored(shard, text("%s", name), dtype, shape);
    tensor->offset = begin;
    if (end < begin || end - begin != tensor->size || shape_elements(&shape) * dtype->bits % 8 != 0)
        fail("%s: the offsets of %s do not fit its shape; the file is damaged", path, name);
}

static int by_place(const void *a, const void *b) {
    const Stored *x = a, *y = b;
    if (x->offset != y->offset)
        return x->offset < y->offset ? -1 : 1;
    return (x->size > y->size) - (x->size < y->size);
}

static void check_coverage(Shard *shard) {
    const char *path = shard->file.path;
    sort(shard->tensors, by_place);
    FOR_EACH (const Stored, tensor, shard->tensors) {
        if (tensor->offset != shard->data_size)
            fail("%s: %s overlaps another tensor or follows a hole; the file is damaged", path,
                 tensor->name);
        shard->data_size += tensor->size;
    }
    const uint64_t wanted = shard_size(shard), found = shard->file.status.size;
    if (found != wanted)
        fail("%s: %s: %" PRIu64 " bytes where its header says %" PRIu64
             "; download or copy it again",
             path, found < wanted ? "truncated" : "too long", found, wanted);
}

Shard *read_safetensors(const char *path) {
    Shard *shard = NEW(Shard, .name = last_name_of(path), .file = open_file(path));
    const size_t size = read_header_size(&shard->file);
    shard->data_start = LENGTH_BYTES + size;
    char *json = allocate(size + 1);
    read_at(&shard->file, json, size, LENGTH_BYTES);
    Json *header = parse_object(json, size, text("%s: header", path));
    release(json);

    FOR_EACH_MEMBER (entry, header) {
        if (equal(entry.key, "__metadata__"))
            shard->metadata = retain_json(entry.value);
        else
            read_entry(shard, entry.key, entry.value);
    }
    release_json(header);
    check_coverage(shard);
    return shard;
}

bool is_safetensors_file(const char *path) {
    const File file = open_file(path);
    char start[LENGTH_BYTES + 1] = {0};
    uint64_t size;
    read_at(&file, start, MIN(file.status.size, sizeof start), 0);
    close_handle(file.handle);
    memcpy(&size, start, sizeof size);
    return size <= UINT32_MAX && start[LENGTH_BYTES] == '{';
}

Texts dotted_names(const char *path) {
    const File file = open_file(path);
    const uint64_t file_size = file.status.size;
    uint64_t size = 0;
    read_at(&file, &size, MIN(file_size, LENGTH_BYTES), 0);
    size = size <= MAX_JSON_BYTES && LENGTH_BYTES + size <= file_size ? size : 0;
    char *json = allocate(size + 1);
    read_at(&file, json, size, LENGTH_BYTES);
    close_handle(file.handle);

    Texts names = NULL;
    for (char *rest, *piece = strtok_r(json, "\"", &rest); piece && arrlenu(names) < MAX_TENSORS;
         piece = strtok_r(NULL, "\"", &rest)) {
        if (strchr(piece, '.'))
            append(&names, text("%s", piece));
    }
    release(json);
    return names;
}

bool names_a_tensor_of(const char *path, Tensors tensors) {
    Texts names = dotted_names(path);
    bool found = false;
    FOR_EACH (const char, name, names)
        found = found || find_named(tensors, name, "");
    release_list(names);
    return found;
}

/* ---- Writing ---- */

/* One member of the header at a time: a tree of them all would take a kilobyte for each. */
static char *member_text(const char *name, Json *value) {
    Json *object = OBJECT(MEMBER(name, value));
    char *json = compact_json(object);
    release_json(object);
    /* Without its braces. */
    json[strlen(json) - 1] = '\0';
    return memmove(json, json + 1, strlen(json));
}

static char *place(Shard *shard, Stored *tensor) {
    tensor->offset = shard->data_size;
    shard->data_size += tensor->size;
    Json *offsets = push(push(new_array(), new_count(tensor->offset)), new_count(shard->data_size));
    return member_text(tensor->name, OBJECT(MEMBER("dtype", new_string(tensor->dtype->name)),
                                            MEMBER("shape", shape_json(&tensor->shape)),
                                            MEMBER("data_offsets", offsets)));
}

char *lay_out_safetensors(Shard *shard) {
    Texts members = NULL;
    append(&members, member_text("__metadata__", retain_json(shard->metadata)));
    /* Wider types first, so that every tensor is aligned. */
    for (unsigned bits = 64; bits >= 8; bits /= 2) {
        FOR_EACH (Stored, tensor, shard->tensors) {
            if (MAX(tensor->dtype->bits, 8) == bits)
                append(&members, place(shard, tensor));
        }
    }

    uint64_t size = 1;
    FOR_EACH (const char, member, members)
        size += 1 + strlen(member);
    size = round_up(size, 8);
    shard->data_start = LENGTH_BYTES + size;
    char *header = memset(allocate(shard->data_start + 1), ' ', shard->data_start);
    memcpy(header, &size, LENGTH_BYTES);
    char *end = header + LENGTH_BYTES;
    FOR_EACH (const char, member, members) {
        *end++ = member_index == 0 ? '{' : ',';
        const size_t length = strlen(member);
        end = (char *)memcpy(end, member, length + 1) + length;
        release((char *)member);
    }
    *end = '}';
    check_json_limits(header + LENGTH_BYTES, size, text("the header for %s", shard->name));
    return header;
}
