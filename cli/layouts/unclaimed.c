#include "unclaimed.h"

#include "support/message.h"

static const char cache_scales[] =
    "*.[qkv]_scale *.kv_scale *.prob_scale *.[qkv]_proj.output_scale *.prob_output_scale "
    "*_fake_quantizer.qscale_act";
/* What changes a weight's values in a way that is not decoded here. */
static const char undecoded[] =
    "*.pre_quant_scale *.weight_g_idx *.svdquant_lora_? *.input_rotation "
    "*.switch_mlp.*.global_scale *._weight_act_pre_scale";

/* How quantizers name their tensors: GPTQ, AWQ, MLX, torchao, bitsandbytes, HQQ, AQLM, EXL3 and
 * those of the layouts here. The last two lists are for a name's last part. */
static const char surely_codes[] = "*.weight_packed *.qweight *_proj_blocks";
static const char scale_words[] = "*scale* *absmax* *qzeros* scb *codebook* suh";
static const char code_words[] = "*weight* *blocks* *_proj w_q codes trellis";

static const char *last_part(const char *name) {
    return strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
}

static bool ends_in(const char *name, const char *words) {
    char *part = in_lower_case(last_part(name));
    const bool found = matches_any(part, words);
    release(part);
    return found;
}

/* With its dot. */
static char *owner_of(const char *name) { return start_of(name, (size_t)(last_part(name) - name)); }

/* The name is not enough, since a model may have a parameter of its own called output_scale. */
static bool is_obsolete(Weights quantized, const Markers *markers, const Stored *tensor) {
    const char *name = tensor->name;
    const bool single = shape_elements(&tensor->shape) == 1;
    if (single && markers->has_cache_scales && matches_any(name, cache_scales))
        return true;
    const bool is_for_activations = single && matches_any(name, markers->activation_scales);
    if (!is_for_activations && !matches_any(name, markers->leftovers))
        return false;
    const Weight *weight = find_named(quantized, owner_of(name), "weight");
    /* Beside the layout's own scale of inputs, one of another name is the model's. */
    return weight && !(is_for_activations && weight->encoded->input_scale &&
                       !starts_with(last_part(name), "input_"));
}

static bool can_hold_codes(const Dtype *dtype) {
    return !is_wide(dtype->type) && dtype->bits <= 32 && !equal(dtype->name, "BOOL");
}

/* `scaled` has the owners of the scales that are left over. */
static bool has_scales(const Files *files, Set scaled, const Stored *tensor) {
    const char *name = tensor->name;
    if (in_set(scaled, text("%s.", name)) || find_named(files->tensors, name, "_scale") ||
        find_named(files->tensors, name, "_scale_inv"))
        return true;
    return tensor->shape.rank >= 2 && in_set(scaled, owner_of(name)) && ends_in(name, code_words) &&
           !ends_in(name, scale_words);
}

static bool lacks_scales(const Markers *markers, Set unscaled, const Stored *tensor) {
    const bool is_weight = ends_with(tensor->name, ".weight") ||
                           (tensor->shape.rank > 2 && strstr(tensor->name, "experts"));
    return markers->scales_all_codes && tensor->dtype->bits <= 8 && is_weight &&
           !in_set(unscaled, module_of(tensor->name));
}

_Noreturn static void refuse_codes(const Files *files, const Layout *layout, const Markers *markers,
                                   const Stored *tensor) {
    const char *path = tensor->shard->file.path;
    if (arrlenu(markers->schemes) > 0)
        fail("%s: %s has no scales that fit the %s layout; use the original model", path,
             tensor->name, layout->name);
    fail("%s: %s is quantized, but nothing says how; %suse the original model", path, tensor->name,
         files->config ? "" : "name the folder that has its config.json, or ");
}

void settle_unclaimed(const Files *files, const Layout *layout, const Markers *markers,
                      Weights quantized, Tensors *extras) {
    Set scaled = NULL, unscaled = NULL;
    for (size_t i = 0; i < length_of(markers->unscaled); i++) {
        if (string_of(item_at(markers->unscaled, i)))
            add_key(&unscaled, string_of(item_at(markers->unscaled, i)));
    }
    FOR_EACH (const Weight, weight, quantized) {
        if (markers->activation_scales && weight->encoded->input_scale)
            claim_extra(extras, weight->encoded->input_scale);
    }
    FOR_EACH (Stored, tensor, files->tensors) {
        if (is_obsolete(quantized, markers, tensor))
            claim_extra(extras, tensor);
        if (!tensor->claimed && ends_in(tensor->name, scale_words))
            add_key(&scaled, owner_of(tensor->name));
    }
    FOR_EACH (const Stored, tensor, files->tensors) {
        if (tensor->claimed)
            continue;
        if ((markers->activation_scales || markers->scales_all_codes) &&
            matches_any(tensor->name, undecoded))
            fail("%s: %s changes the weights in a way that mxcvt cannot undo; use the original "
                 "model",
                 tensor->shard->file.path, tensor->name);
        if (matches_any(tensor->name, surely_codes) ||
            (can_hold_codes(tensor->dtype) && tensor->shape.rank > 0 &&
             (has_scales(files, scaled, tensor) || lacks_scales(markers, unscaled, tensor))))
            refuse_codes(files, layout, markers, tensor);
    }
}
