/* mxcvt info: describes this machine, or a checkpoint. */
#include "commands.h"
#include "layouts/checkpoint.h"
#include "statistics/source.h"
#include "support/message.h"

static void describe_machine(bool as_json) {
    const char *chosen = mxcvt_isa_name(mxcvt_default_isa()), *names = "";
    Json *tiers = new_array();
    for (mxcvt_isa isa = MXCVT_ISA_SCALAR; mxcvt_isa_name(isa); isa++) {
        if (mxcvt_isa_supported(isa)) {
            push(tiers, new_string(mxcvt_isa_name(isa)));
            names = text("%s %s", names, mxcvt_isa_name(isa));
        }
    }
    if (as_json) {
        print_json(OBJECT(MEMBER("version", new_string(mxcvt_version())),
                          MEMBER("cpu", new_string(mxcvt_cpu_name())), MEMBER("tiers", tiers),
                          MEMBER("chosen", new_string(chosen))));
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

static void add_to(Json *object, const char *key, uint64_t amount) {
    const uint64_t total = count_at(object, key) + amount;
    put(object, key, new_count(total));
}

/* format -> {"tensors", "parameters", "bytes"} */
static Json *totals_by_format(const Checkpoint *checkpoint) {
    Json *formats = new_object();
    FOR_EACH (const Weight, weight, checkpoint->weights) {
        Json *totals = object_at(formats, storage_name(weight));
        add_to(totals, "tensors", 1);
        add_to(totals, "parameters", shape_elements(&weight->shape));
        add_to(totals, "bytes", encoded_size(weight->encoded));
    }
    return formats;
}

static void describe_checkpoint(const Checkpoint *checkpoint, bool as_json) {
    Json *formats = totals_by_format(checkpoint),
         *source =
             read_source(metadata_object(checkpoint->files.shards[0], STATISTICS_METADATA_KEY));
    if (as_json) {
        Json *tensors = new_array();
        FOR_EACH (const Weight, weight, checkpoint->weights)
            push(tensors, OBJECT(MEMBER("name", new_string(weight->name)),
                                 MEMBER("format", new_string(storage_name(weight))),
                                 MEMBER("shape", shape_json(&weight->shape)),
                                 MEMBER("bytes", new_count(encoded_size(weight->encoded)))));
        print_json(OBJECT(MEMBER("layout", new_string(checkpoint->layout->name)),
                          MEMBER("model_type", new_string(checkpoint->model.type)),
                          MEMBER("shards", new_count(arrlenu(checkpoint->files.shards))),
                          MEMBER("bytes", new_count(files_size(&checkpoint->files))),
                          MEMBER("calibration", source), MEMBER("formats", formats),
                          MEMBER("tensors", tensors)));
        return;
    }
    say("layout  %s", checkpoint->layout->name);
    if (checkpoint->model.type)
        say("model   %s", checkpoint->model.type);
    if (source)
        say("holds   statistics of %s", describe_source(source));
    say("size    %s in %zu shard%s", in_bytes((double)files_size(&checkpoint->files)).text,
        arrlenu(checkpoint->files.shards), arrlenu(checkpoint->files.shards) == 1 ? "" : "s");
    say("%-12s %8s %15s %9s %6s", "format", "tensors", "parameters", "size", "bits");
    FOR_EACH_MEMBER (totals, formats) {
        const size_t parameters = count_at(totals.value, "parameters");
        const double bytes = (double)count_at(totals.value, "bytes");
        say("%-12s %8zu %15zu %9s %6.2f", totals.key, count_at(totals.value, "tensors"), parameters,
            in_bytes(bytes).text, 8 * bytes / (double)MAX(parameters, 1));
    }
}

void run_info(const Options *options) {
    if (options->paths[0])
        describe_checkpoint(open_checkpoint(options->paths[0], options->catalog), options->json);
    else
        describe_machine(options->json);
}
