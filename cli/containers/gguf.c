#include "gguf.h"

#include <inttypes.h>
#include <strings.h>

#include "support/message.h"

#define MAGIC "GGUF"
#define ALIGNMENT_KEY "general.alignment"

enum { VERSION = 3, DEFAULT_ALIGNMENT = 32 };
enum { MAX_KEYS = 65536, MAX_NAME = 1024, MAX_ALIGNMENT = 1 << 20 };

/* The types of metadata. */
enum { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, VALUE_TYPES };
static const uint8_t value_sizes[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

/* By ggml's numbers. Those without a size are safetensors' too. */
#define BLOCKS(name, elements, bytes) {name, 8 * (bytes), MXCVT_NONE, elements}
/* clang-format off */
static const Dtype tensor_types[] = {
    [0] = {.name = "F32"}, {.name = "F16"}, BLOCKS("Q4_0", 32, 18), BLOCKS("Q4_1", 32, 20),
    [6] = BLOCKS("Q5_0", 32, 22), BLOCKS("Q5_1", 32, 24), BLOCKS("Q8_0", 32, 34),
    BLOCKS("Q8_1", 32, 36), BLOCKS("Q2_K", 256, 84), BLOCKS("Q3_K", 256, 110),
    BLOCKS("Q4_K", 256, 144), BLOCKS("Q5_K", 256, 176), BLOCKS("Q6_K", 256, 210),
    BLOCKS("Q8_K", 256, 292), BLOCKS("IQ2_XXS", 256, 66), BLOCKS("IQ2_XS", 256, 74),
    BLOCKS("IQ3_XXS", 256, 98), BLOCKS("IQ1_S", 256, 50), BLOCKS("IQ4_NL", 32, 18),
    BLOCKS("IQ3_S", 256, 110), BLOCKS("IQ2_S", 256, 82), BLOCKS("IQ4_XS", 256, 136),
    [24] = {.name = "I8"}, {.name = "I16"}, {.name = "I32"}, {.name = "I64"}, {.name = "F64"},
    BLOCKS("IQ1_M", 256, 56), {.name = "BF16"},
    [34] = BLOCKS("TQ1_0", 256, 54), BLOCKS("TQ2_0", 256, 66),
    [39] = BLOCKS("MXFP4", 32, 17), BLOCKS("NVFP4", 64, 36), BLOCKS("Q1_0", 128, 18),
    BLOCKS("Q2_0", 64, 18), BLOCKS("F8_E4M3", 1, 1),
};
/* clang-format on */

/* A key and its value, which stay in the file: a tokenizer takes megabytes. */
typedef struct Pair {
    const char *key;
    uint64_t start, size;
} Pair;

typedef struct GgufMetadata {
    const File *file;
    LIST(Pair) pairs;
    uint64_t alignment;
} GgufMetadata;

const GgufMetadata no_gguf_metadata = {.alignment = DEFAULT_ALIGNMENT};

static const Dtype *numbered_dtype(uint64_t number) {
    if (number >= COUNT_OF(tensor_types))
        return NULL;
    return tensor_types[number].bits ? &tensor_types[number]
                                     : dtype_named(tensor_types[number].name);
}

const Dtype *gguf_dtype_for(const char *format) {
    const Dtype *dtype = tensor_types;
    while (!dtype->name || strcasecmp(dtype->name, format) != 0)
        dtype++;
    return dtype;
}

/* ---- Reading ---- */

typedef struct Reader {
    const File *file;
    uint64_t at, buffer_start, buffer_end;
    char buffer[1 << 16];
} Reader;

/* Fails unless the header can hold so many more things of this size. */
static void need(const Reader *r, uint64_t count, size_t size) {
    if (count > (MAX_GGUF_HEADER - r->at) / size)
        fail("%s: its header is larger than the limit of %d bytes", r->file->path, MAX_GGUF_HEADER);
    if (r->at + count * size > r->file->status.size)
        fail("%s: truncated within its header; download or copy it again", r->file->path);
}

static void skip(Reader *r, uint64_t count, size_t size) {
    need(r, count, size);
    r->at += count * size;
}

static const char *take(Reader *r, size_t size) {
    const uint64_t start = r->at;
    skip(r, size, 1);
    if (r->at > r->buffer_end) {
        r->buffer_start = start;
        r->buffer_end = MIN(start + sizeof r->buffer, r->file->status.size);
        read_at(r->file, r->buffer, r->buffer_end - start, start);
    }
    return r->buffer + (start - r->buffer_start);
}

static uint64_t take_number(Reader *r, size_t size) {
    uint64_t number = 0;
    memcpy(&number, take(r, size), size);
    return number;
}

static char *take_name(Reader *r) {
    const uint64_t length = take_number(r, 8);
    if (length > MAX_NAME)
        fail("%s: a name is longer than the limit of %d bytes", r->file->path, MAX_NAME);
    char *name = start_of(take(r, length), length);
    if (length == 0 || strlen(name) != length || !is_utf8(name))
        fail("%s: a name is empty or is not UTF-8; the file is damaged", r->file->path);
    return name;
}

/* NULL for a value that the command only copies. */
static Json *take_value(Reader *r, const char *key) {
    uint64_t type = take_number(r, 4), count = 1;
    if (type == STRING && equal(key, GGUF_ARCHITECTURE))
        return new_string(take_name(r));
    if (type <= I32 || type == U64 || type == I64)
        return new_count(take_number(r, value_sizes[type]));
    if (type == ARRAY) {
        type = take_number(r, 4);
        count = take_number(r, 8);
    }
    if (type >= VALUE_TYPES || type == ARRAY)
        fail("%s: %s has a type that llama.cpp does not read; the file is damaged", r->file->path,
             key);
    if (type != STRING) {
        skip(r, count, value_sizes[type]);
        return NULL;
    }
    for (need(r, count, 8); count > 0; count--)
        skip(r, take_number(r, 8), 1);
    return NULL;
}

static void read_metadata(Reader *r, Shard *shard, uint64_t count) {
    GgufMetadata *all = NEW(GgufMetadata, .file = r->file);
    shard->metadata = new_object();
    for (; count > 0; count--) {
        Pair *pair = NEW(Pair, .start = r->at);
        pair->key = take_name(r);
        if (has_key(shard->metadata, pair->key))
            fail("%s: holds the key %s twice; the file is damaged", r->file->path, pair->key);
        put(shard->metadata, pair->key, take_value(r, pair->key));
        pair->size = r->at - pair->start;
        append(&all->pairs, pair);
    }
    all->alignment = has_key(shard->metadata, ALIGNMENT_KEY)
                         ? count_at(shard->metadata, ALIGNMENT_KEY)
                         : DEFAULT_ALIGNMENT;
    if (__builtin_popcountll(all->alignment) != 1 || all->alignment > MAX_ALIGNMENT)
        fail("%s: its alignment is not a power of two up to the limit of %d", r->file->path,
             MAX_ALIGNMENT);
    shard->gguf = all;
}

/* As llama.cpp does, this takes the tensors only in order and without holes. */
static void read_tensor(Reader *r, Shard *shard) {
    const char *path = r->file->path, *name = take_name(r);
    Shape shape = {.rank = take_number(r, 4)};
    if (shape.rank > MAX_RANK)
        fail("%s: %s has more than the limit of %d dimensions", path, name, MAX_RANK);
    for (size_t i = shape.rank; i-- > 0;)
        shape.dims[i] = take_number(r, 8);
    check_shape(&shape, path, name);
    const uint64_t type = take_number(r, 4);
    const Dtype *dtype = numbered_dtype(type);
    if (!dtype)
        fail("%s: %s has the type %" PRIu64 ", which this version does not know", path, name, type);
    if (dtype->block > 1 && (shape.rank == 0 || shape.dims[shape.rank - 1] % dtype->block != 0))
        fail("%s: the rows of %s are not whole blocks; the file is damaged", path, name);

    Stored *tensor = add_stored(shard, name, dtype, shape);
    tensor->offset = take_number(r, 8);
    if (tensor->offset != round_up(shard->data_size, shard->gguf->alignment))
        fail("%s: %s overlaps another tensor or follows a hole; the file is damaged", path, name);
    shard->data_size = tensor->offset + tensor->size;
    if (shard->data_size > r->file->status.size)
        fail("%s: truncated within %s; download or copy it again", path, name);
}

bool is_gguf_file(const char *path) {
    const File file = open_file(path);
    char start[sizeof MAGIC] = "";
    read_at(&file, start, MIN((size_t)file.status.size, strlen(MAGIC)), 0);
    close_handle(file.handle);
    return equal(start, MAGIC);
}

Shard *read_gguf(const char *path) {
    Shard *shard = NEW(Shard, .name = last_name_of(path), .file = open_file(path));
    Reader *r = &(Reader){.file = &shard->file};
    if (memcmp(take(r, strlen(MAGIC)), MAGIC, strlen(MAGIC)) != 0)
        fail("%s: not a GGUF file; download it again", path);
    const uint64_t version = take_number(r, 4);
    if (version > 0 && version % (1 << 24) == 0)
        fail("%s: big-endian; use the little-endian file, or run gguf-convert-endian", path);
    if (version < 2 || version > VERSION)
        fail("%s: in GGUF version %" PRIu64 ", where mxcvt reads 2 and 3", path, version);
    const uint64_t tensors = take_number(r, 8), keys = take_number(r, 8);
    if (tensors > MAX_TENSORS)
        fail("%s: more than the limit of %d tensors", path, MAX_TENSORS);
    if (keys > MAX_KEYS)
        fail("%s: more than the limit of %d keys", path, MAX_KEYS);

    read_metadata(r, shard, keys);
    for (uint64_t i = 0; i < tensors; i++)
        read_tensor(r, shard);
    shard->data_start = tensors > 0 ? round_up(r->at, shard->gguf->alignment) : r->at;
    if (shard_size(shard) > shard->file.status.size)
        fail("%s: truncated within its last tensors; download or copy it again", path);
    return shard;
}

/* ---- Writing ---- */

/* Without bytes, it only counts. */
typedef struct Writer {
    char *bytes;
    size_t size;
} Writer;

static void emit(Writer *w, const void *bytes, size_t size) {
    if (w->bytes)
        memcpy(w->bytes + w->size, bytes, size);
    w->size += size;
}

static void emit_number(Writer *w, uint64_t number, size_t size) { emit(w, &number, size); }

static void emit_name(Writer *w, const char *name) {
    emit_number(w, strlen(name), 8);
    emit(w, name, strlen(name));
}

/* Returns how many it wrote. llama.cpp insists on each key's type. */
static size_t emit_changed(Writer *w, const char *key, const Json *value) {
    const unsigned type = equal(key, GGUF_SPLIT_TENSORS) ? I32
                          : starts_with(key, "split.")   ? U16
                                                         : U32;
    if (!value)
        return 0;
    emit_name(w, key);
    emit_number(w, type, 4);
    emit_number(w, count_of(value), value_sizes[type]);
    return 1;
}

static size_t emit_metadata(Writer *w, const Shard *shard) {
    Json *added = copy_json(shard->metadata);
    size_t count = 0;
    FOR_EACH (const Pair, pair, shard->gguf->pairs) {
        if (has_key(shard->metadata, pair->key)) {
            count += emit_changed(w, pair->key, value_at(shard->metadata, pair->key));
            remove_key(added, pair->key);
            continue;
        }
        if (w->bytes)
            read_at(shard->gguf->file, w->bytes + w->size, pair->size, pair->start);
        w->size += pair->size;
        count++;
    }
    FOR_EACH_MEMBER (each, added)
        count += emit_changed(w, each.key, each.value);
    release_json(added);
    return count;
}

static void emit_header(Writer *w, const Shard *shard) {
    emit(w, MAGIC, strlen(MAGIC));
    emit_number(w, VERSION, 4);
    emit_number(w, arrlenu(shard->tensors), 8);
    emit_number(w, emit_metadata(&(Writer){0}, shard), 8);
    emit_metadata(w, shard);
    FOR_EACH (const Stored, tensor, shard->tensors) {
        uint64_t type = 0;
        while (numbered_dtype(type) != tensor->dtype)
            type++;
        emit_name(w, tensor->name);
        emit_number(w, tensor->shape.rank, 4);
        for (size_t i = tensor->shape.rank; i-- > 0;)
            emit_number(w, tensor->shape.dims[i], 8);
        emit_number(w, type, 4);
        emit_number(w, tensor->offset, 8);
    }
}

char *lay_out_gguf(Shard *shard) {
    const uint64_t alignment = shard->gguf->alignment;
    FOR_EACH (Stored, tensor, shard->tensors) {
        tensor->offset = shard->data_size;
        shard->data_size += round_up(tensor->size, alignment);
    }
    Writer counter = {0};
    emit_header(&counter, shard);
    if (counter.size > MAX_GGUF_HEADER)
        fail("the header for %s: larger than the limit of %d bytes", shard->name, MAX_GGUF_HEADER);
    shard->data_start = round_up(counter.size, alignment);
    Writer writer = {.bytes = allocate(shard->data_start)};
    emit_header(&writer, shard);
    return writer.bytes;
}
