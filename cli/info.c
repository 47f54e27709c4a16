/* mxcvt info: describes this machine, or a checkpoint. */
#include "commands.h"
#include "layouts/checkpoint.h"
#include "support/message.h"

static void describe_machine(bool as_json) {
    const char *chosen = mxcvt_isa_name(mxcvt_default_isa()), *names = "";
    json_t *tiers = json_array();
    for (mxcvt_isa isa = MXCVT_ISA_SCALAR; mxcvt_isa_name(isa); isa++) {
        if (mxcvt_isa_supported(isa)) {
            json_array_append_new(tiers, json_string(mxcvt_isa_name(isa)));
            names = text("%s %s", names, mxcvt_isa_name(isa));
        }
    }
    if (as_json) {
        print_json(json_pack("{s:s, s:s, s:o, s:s}", "version", mxcvt_version(), "cpu",
                             mxcvt_cpu_name(), "tiers", tiers, "chosen", chosen));
        return;
    }
    say("version  %s", mxcvt_version());
    say("cpu      %s", mxcvt_cpu_name());
    say("tiers   %s", names);
    say("chosen   %s", chosen);
}

static const char *storage_name(const Weight *weight) {
    return weight->encoded->scheme ? weight->encoded->scheme->format : weight->dtype->name;
}

static void add_to(json_t *object, const char *key, uint64_t amount) {
    const uint64_t total = count_at(object, key) + amount;
    json_object_set_new(object, key, json_integer((json_int_t)total));
}

/* format -> {"tensors", "parameters", "bytes"} */
static json_t *totals_by_format(const Checkpoint *checkpoint) {
    json_t *formats = json_object();
    FOR_EACH (const Weight, weight, checkpoint->weights) {
        if (!json_object_get(formats, storage_name(weight)))
            json_object_set_new(formats, storage_name(weight), json_object());
        json_t *totals = json_object_get(formats, storage_name(weight));
        add_to(totals, "tensors", 1);
        add_to(totals, "parameters", shape_elements(&weight->shape));
        add_to(totals, "bytes", encoded_size(weight->encoded));
    }
    return formats;
}

static void describe_checkpoint(const Checkpoint *checkpoint, bool as_json) {
    json_t *formats = totals_by_format(checkpoint), *totals;
    if (as_json) {
        json_t *tensors = json_array();
        FOR_EACH (const Weight, weight, checkpoint->weights)
            json_array_append_new(tensors, json_pack("{s:s, s:s, s:o, s:I}", "name", weight->name,
                                                     "format", storage_name(weight), "shape",
                                                     shape_json(&weight->shape), "bytes",
                                                     (json_int_t)encoded_size(weight->encoded)));
        print_json(json_pack("{s:s, s:s?, s:I, s:I, s:o, s:o}", "layout",
                             layout_name(checkpoint->layout), "model_type", model_type(checkpoint),
                             "shards", (json_int_t)checkpoint->shards.count, "bytes",
                             (json_int_t)checkpoint_size(checkpoint), "formats", formats, "tensors",
                             tensors));
        return;
    }
    say("layout  %s", layout_name(checkpoint->layout));
    if (model_type(checkpoint))
        say("model   %s", model_type(checkpoint));
    say("size    %s in %zu shard%s", in_bytes((double)checkpoint_size(checkpoint)).text,
        checkpoint->shards.count, checkpoint->shards.count == 1 ? "" : "s");
    say("%-12s %8s %15s %9s %6s", "format", "tensors", "parameters", "size", "bits");
    const char *format;
    json_object_foreach (formats, format, totals) {
        const size_t parameters = count_at(totals, "parameters");
        const double bytes = (double)count_at(totals, "bytes");
        say("%-12s %8zu %15zu %9s %6.2f", format, count_at(totals, "tensors"), parameters,
            in_bytes(bytes).text, 8 * bytes / (double)MAX(parameters, 1));
    }
}

void run_info(const Options *options) {
    if (options->paths[0])
        describe_checkpoint(open_checkpoint(options->paths[0]), options->json);
    else
        describe_machine(options->json);
}
