#include "plan.h"

#include "weights/codes.h"

void begin_output(Plan *plan, const Layout *layout, Activations activations) {
    const Checkpoint *input = plan->input;
    plan->steps = NULL;
    plan->output =
        (Output){&input->model, &input->files, input->layout, layout, .activations = activations};
    plan->rules = find_rules(plan->options->engines, &plan->output);
}

static FormatGroup *group_for(Output *output, const Scheme *scheme) {
    FOR_EACH (FormatGroup, group, output->groups) {
        if (same_format(group->scheme, scheme) &&
            group->scheme->needs_activations == scheme->needs_activations)
            return group;
    }
    append(&output->groups, NEW(FormatGroup, .scheme = scheme));
    return arrlast(output->groups);
}

void update_output(Plan *plan) {
    Output *output = &plan->output;
    sort_by_name(plan->steps);
    arrfree(output->entries);
    output->groups = NULL;
    FOR_EACH (Step, step, plan->steps) {
        Entry *entry = &step->entry;
        const Scheme *scheme = entry->out.scheme;
        append(&output->entries, entry);
        if (!scheme)
            continue;
        /* The two have the same elements, and nvfp4's blocks are halves of mxfp4's. */
        step->keeps_values =
            step->method.action == ENCODE && has_format(scheme, "nvfp4") &&
            step->method.scale_rule == MXCVT_SCALE_SEARCH && is_quantized(entry->source) &&
            !repacking_obstacle(as_stored_in(scheme, entry->source), &(Scheme){.format = "mxfp4"});
        FormatGroup *group = group_for(output, scheme);
        group->has_experts |= expert_number(entry->source->module) != NULL;
        group->has_input_scales |= entry->input_scale != 0;
        group->elements += (double)shape_elements(&entry->source->shape);
        entry->group = group;
    }
    FOR_EACH (FormatGroup, group, output->groups)
        group->quantizes_activations =
            group->has_input_scales ||
            has_dynamic_activations(&plan->rules, group->scheme, group->has_experts);
}

double planned_bits(const Plan *plan) {
    double bytes = 0, elements = 0;
    FOR_EACH (const Entry, entry, plan->output.entries) {
        if (entry->out.scheme) {
            bytes += (double)encoded_size(&entry->out);
            elements += (double)shape_elements(&entry->source->shape);
        }
    }
    return 8 * bytes / elements;
}

uint64_t planned_size(const Plan *plan) {
    uint64_t size = 0;
    FOR_EACH (const PlannedShard, out, plan->shards)
        size += shard_size(&out->shard);
    return size;
}
