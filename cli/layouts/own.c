/* The mxcvt layout: the library's own bytes, in any format, for mxcvt alone. */
#include "layout.h"
#include "support/message.h"

#define METADATA_KEY "mxcvt"

/* A reader takes every version up to its own. */
enum { VERSION = 1 };

/* The data keeps the weight's name, as flat bytes. A loader that expects plain weights then stops
 * at the wrong shape, where a missing name would only make it warn. */
static Schemes schemes(void) {
    Schemes list = NULL;
    for (const char *format; (format = mxcvt_format_name(arrlenu(list)));)
        append(&list, NEW(Scheme, format, .data = "", .scales = ".mxcvt_scales",
                          .tensor_scale = equal(format, "nvfp4") ? ".mxcvt_tensor_scale" : NULL,
                          .data_shape = AS_BYTES));
    return list;
}

static bool probe(const Files *files, Markers *markers) {
    markers->weights = new_object();
    FOR_EACH (const Shard, shard, files->shards) {
        Json *own = metadata_object(shard, METADATA_KEY);
        const size_t version = count_at(own, "version");
        if (version > VERSION)
            fail("%s: written by a newer mxcvt, in layout version %zu; upgrade", shard->file.path,
                 version);
        if (own && (version == 0 || !is_object(value_at(own, "tensors"))))
            fail("%s: its mxcvt metadata is damaged", shard->file.path);
        FOR_EACH_MEMBER (weight, value_at(own, "tensors"))
            put(markers->weights, weight.key, retain_json(weight.value));
        release_json(own);
    }
    return length_of(markers->weights) > 0;
}

static void mark_shard(const Output *output, Entries entries, Shard *shard) {
    if (output->stacks)
        mark_stacks(output, entries, shard);
    Json *tensors = new_object();
    FOR_EACH (const Entry, entry, entries) {
        if (entry->out.scheme)
            put(tensors, entry->name,
                OBJECT(MEMBER("format", new_string(entry->out.scheme->format)),
                       MEMBER("dtype", new_string(entry->source->dtype->name)),
                       MEMBER("shape", shape_json(&entry->source->shape))));
    }
    if (length_of(tensors) > 0)
        put_metadata_object(
            shard, METADATA_KEY,
            OBJECT(MEMBER("version", new_count(VERSION)), MEMBER("tensors", tensors)));
}

const Layout own_layout = {
    "mxcvt",
    schemes,
    probe,
    .metadata_key = METADATA_KEY,
    .eight_bit_formats = {"mxint8"},
    .lacks_activations = "needs a layout that an engine loads, such as compressed-tensors",
    .mark_shard = mark_shard,
};
