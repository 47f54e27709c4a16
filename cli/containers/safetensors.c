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
    {"GGUF", "a GGUF file; use the model's safetensors release"},
    {"<", "a web page, not the weights; download the file again"},
};

static uint64_t read_header_size(const File *file) {
    const uint64_t file_size = (uint64_t)file->status.st_size;
    char start[32] = {0};
    uint64_t size;
    read_at(file, start, MIN(file_size, sizeof start - 1), 0);
    memcpy(&size, start, sizeof size);

    /* A header's length may begin like any of those, but they go on to a far larger one. */
    if (size > MAX_JSON_BYTES) {
        for (size_t i = 0; i < COUNT_OF(other_files); i++) {
            if (strncmp(start, other_files[i].start, strlen(other_files[i].start)) == 0)
                fail("%s: this is %s", file->path, other_files[i].advice);
        }
        if (size > UINT32_MAX)
            fail("%s: not a safetensors file; name one, or a model's folder", file->path);
        fail("%s: its header is larger than the limit of %d bytes", file->path, MAX_JSON_BYTES);
    }
    if (LENGTH_BYTES + size > file_size)
        fail("%s: truncated within its header; download or copy it again", file->path);
    return size;
}

static void read_entry(Shard *shard, const char *name, const json_t *entry) {
    const char *path = shard->file.path, *dtype_name;
    json_int_t begin, end;
    if (json_unpack((json_t *)entry, "{s:s, s:[II!]}", "dtype", &dtype_name, "data_offsets", &begin,
                    &end) != 0)
        fail("%s: %s lacks a dtype or its offsets; the file is damaged", path, name);
    const Dtype *dtype = dtype_named(dtype_name);
    if (!dtype)
        fail("%s: %s has the dtype %s, which this version does not know", path, name, dtype_name);

    const Shape shape = parse_shape(json_object_get(entry, "shape"), path, name);
    Stored *tensor = add_stored(shard, text("%s", name), dtype, shape);
    tensor->offset = (uint64_t)begin;
    if (begin < 0 || end < begin || (uint64_t)(end - begin) != tensor->size ||
        shape_elements(&shape) * dtype->bits % 8 != 0)
        fail("%s: the offsets of %s do not fit its shape; the file is damaged", path, name);
}

static int by_place(const void *a, const void *b) {
    const Stored *x = *(void *const *)a, *y = *(void *const *)b;
    if (x->offset != y->offset)
        return x->offset < y->offset ? -1 : 1;
    return (x->size > y->size) - (x->size < y->size);
}

static void check_coverage(Shard *shard) {
    const char *path = shard->file.path;
    sort(&shard->tensors, by_place);
    FOR_EACH (const Stored, tensor, shard->tensors) {
        if (tensor->offset != shard->data_size)
            fail("%s: %s overlaps another tensor or follows a hole; the file is damaged", path,
                 tensor->name);
        shard->data_size += tensor->size;
    }
    const uint64_t wanted = shard->data_start + shard->data_size,
                   found = (uint64_t)shard->file.status.st_size;
    if (found != wanted)
        fail("%s: %s: %" PRIu64 " bytes where its header says %" PRIu64
             "; download or copy it again",
             path, found < wanted ? "truncated" : "too long", found, wanted);
}

Shard *read_shard(const char *path) {
    Shard *shard = NEW(Shard, .name = last_name_of(path), .file = open_file(path));
    const size_t size = read_header_size(&shard->file);
    shard->data_start = LENGTH_BYTES + size;
    char *json = allocate(size);
    read_at(&shard->file, json, size, LENGTH_BYTES);
    json_t *header = parse_object(json, size, text("%s: header", path));
    release(json);

    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry) {
        if (equal(name, "__metadata__"))
            shard->metadata = json_incref(entry);
        else
            read_entry(shard, name, entry);
    }
    json_decref(header);
    check_coverage(shard);
    return shard;
}

/* ---- Writing ---- */

Stored *add_stored(Shard *shard, const char *name, const Dtype *dtype, Shape shape) {
    Stored *tensor = NEW(Stored, .name = name, .dtype = dtype, .shape = shape, .shard = shard,
                         .size = shape_elements(&shape) * dtype->bits / 8);
    append(&shard->tensors, tensor);
    return tensor;
}

/* One member of the header at a time: a tree of them all would take a kilobyte for each. */
static char *member_text(const char *name, json_t *value) {
    json_t *member = json_pack("{s:o}", name, value);
    char *json = json_dumps(member, JSON_COMPACT | JSON_EMBED);
    json_decref(member);
    return json;
}

static char *place(Shard *shard, Stored *tensor) {
    tensor->offset = shard->data_size;
    shard->data_size += tensor->size;
    return member_text(tensor->name,
                       json_pack("{s:s, s:o, s:[II]}", "dtype", tensor->dtype->name, "shape",
                                 shape_json(&tensor->shape), "data_offsets",
                                 (json_int_t)tensor->offset, (json_int_t)shard->data_size));
}

char *lay_out_shard(Shard *shard) {
    List members = {0};
    append(&members, member_text("__metadata__", json_incref(shard->metadata)));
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
    char *header = memset(allocate(shard->data_start), ' ', shard->data_start);
    char *end = mempcpy(header, &size, LENGTH_BYTES);
    FOR_EACH (char, member, members) {
        *end++ = member_index == 0 ? '{' : ',';
        end = mempcpy(end, member, strlen(member));
        release(member);
    }
    *end = '}';
    check_json_limits(header + LENGTH_BYTES, size, text("the header for %s", shard->name));
    return header;
}
