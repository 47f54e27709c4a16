/* What a set of weights gains from 8 bits: the error that its outputs have without them, times how
 * much an error in that place harms a model. docs/choosing.md has the measurements. */
#include "passes.h"

#include <math.h>

#include "statistics/outputs.h"

static double sensitivity(const Family *names, const char *module, bool is_at_an_end) {
    const double query_or_key = 0.5, value = 3, attention_output = 1, mlp = is_at_an_end ? 3 : 1.5;
    const char *leaf = leaf_of(module);
    if (has_text(names->query_key_projections, leaf))
        return query_or_key;
    if (has_text(names->value_projections, leaf))
        return value;
    if (has_text(names->qkv_projections, leaf))
        return 2 * query_or_key + value;
    if (has_text(names->output_projections, leaf) && !has_text(names->down_projections, leaf) &&
        !strstr(module, ".mlp."))
        return attention_output;
    return has_text(names->gate_up_projections, leaf) ? 2 * mlp : mlp;
}

/* A set's matrices of one name, which are several if they are experts'. */
typedef struct Projection {
    Candidate *candidate;
    const Step *first;
    LIST(const Probe) probes;
} Projection;

/* Of the noise to the typical signal. Each expert counts by the tokens that it sees. */
static double relative_error(const Projection *projection) {
    double sum = 0, tokens = 0;
    FOR_EACH (const Probe, probe, projection->probes) {
        const double share = (double)MAX(probe->input->tokens, 1),
                     error = probe->error.noise / probe->error.typical_signal;
        sum += isfinite(error) ? share * error : 0;
        tokens += share;
    }
    /* Without statistics, it is about that of any weight in such a format. */
    return tokens > 0 ? sum / tokens
                      : ldexp(1, 1 - 2 * (int)element_bits(projection->first->choice->scheme));
}

static void add_probes(Projection *projection, const Step *step, LIST(Probe) *all) {
    const Scheme *scheme = step->entry.out.scheme;
    FOR_EACH (const Input, input, step->inputs) {
        if (!input)
            continue;
        append(all, NEW(Probe, .weight = as_stored_in(scheme, step->entry.source), input_index,
                        input, .scheme = scheme));
        append(&projection->probes, arrlast(*all));
    }
}

static size_t last_block(const Model *model, Candidates candidates) {
    size_t last = 0;
    FOR_EACH (const Candidate, candidate, candidates)
        last = MAX(last, candidate->block);
    /* Blocks that predict further tokens may be numbered on from the model's own. */
    const size_t blocks = model_count(model, "num_hidden_layers");
    return blocks > 0 ? blocks - 1 : last;
}

void estimate_gains(const Plan *plan, Candidates candidates) {
    LIST(Projection) projections = NULL;
    LIST(Probe) probes = NULL;
    FOR_EACH (Candidate, candidate, candidates) {
        MAP(Projection *) by_leaf = NULL;
        FOR_EACH (const Step, step, candidate->steps) {
            const char *leaf = leaf_of(step->entry.source->module);
            Projection *projection = map_get(by_leaf, leaf);
            if (!projection) {
                append(&projections, projection = NEW(Projection, candidate, .first = step));
                map_put(by_leaf, leaf, projection);
            }
            add_probes(projection, step, &probes);
        }
        shfree(by_leaf);
    }
    if (probes)
        measure_outputs(probes, plan->options->threads);

    const Model *model = plan->output.model;
    const size_t last = last_block(model, candidates);
    FOR_EACH (Projection, projection, projections) {
        Candidate *candidate = projection->candidate;
        candidate->gain += relative_error(projection) *
                           sensitivity(names_of(model), projection->first->entry.source->module,
                                       candidate->block == 0 || candidate->block == last);
        arrfree(projection->probes);
    }
    release_list(projections);
    release_list(probes);
}
