#include "unlisted.h"

#include "containers/safetensors.h"
#include "names.h"
#include "support/message.h"

/* A new string: what comes before the number of its block. */
static char *block_prefix(const char *name) {
    const char *number = first_number(name);
    return start_of(name, number ? (size_t)(number - name) : 0);
}

/* Any other file may be a model of its own, such as a codec, that other code loads. */
static bool holds_a_part(const Files *files, const char *path) {
    const char *parts = "*.mtp.* *.mtp_* *.nextn.* *.visual.* *.vision_tower.* *.vision_model.*";
    Set prefixes = NULL;
    FOR_EACH (const Stored, tensor, files->tensors) {
        char *prefix = block_prefix(tensor->name);
        add_key(&prefixes, prefix);
        release(prefix);
    }
    Texts names = dotted_names(path);
    bool found = false;
    FOR_EACH (const char, name, names) {
        char *prefix = block_prefix(name), *marked = marked_name(name);
        found = found || (*prefix && in_set(prefixes, prefix)) || matches_any(marked, parts);
        release(marked);
        release(prefix);
    }
    release_list(names);
    return found && !names_a_tensor_of(path, files->tensors);
}

void add_unlisted_shards(Files *files) {
    FOR_EACH (const char, name,
              files->is_folder && files->config ? list_folder(files->path) : NULL) {
        const char *path = join_path(files->path, name);
        if (has_extension(name, ".safetensors") &&
            !matches_any(name, "consolidated* optimizer* *-of-*") && !is_shard(files, name) &&
            !is_folder(path) && holds_a_part(files, path))
            add_unlisted_shard(files, name);
    }
}

void refuse_adapter(const char *path) {
    if (!is_folder(path) || !exists(join_path(path, "adapter_config.json")))
        return;
    const bool has_base = exists(join_path(path, CONFIG_NAME));
    const char *folder = compact_json(new_string(path));
    note("to merge the adapter, pip install peft, and run this in Python:");
    note("  import peft, transformers");
    note("  model = peft.AutoPeftModelForCausalLM.from_pretrained(%s, dtype=\"auto\")", folder);
    note("  model.merge_and_unload().save_pretrained(\"merged\")");
    note("  transformers.AutoTokenizer.from_pretrained(%s).save_pretrained(\"merged\")",
         has_base ? folder : "model.peft_config[\"default\"].base_model_name_or_path");
    fail("%s: holds a LoRA adapter, which quantizing would leave out; merge it as above, and "
         "quantize the folder merged%s",
         path, has_base ? ", or move the adapter's files away to quantize the base alone" : "");
}
