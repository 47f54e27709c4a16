/* The passes that make a plan, in the order that they run. Each has a file, and none writes. */
#pragma once

#include "formats.h"

/* Runs all the rest. */
Plan *make_plan(const Options *options);

/* For quantize and repack. Makes the plan's steps and its output. */
void choose_output(Plan *plan, Weights weights);

/* Fails unless the files can become such a layout's. */
void check_layout(const Layout *layout, const Files *files, bool needs_config, bool has_config);

/* Makes the plan's steps, for an output that has begun. Those of quantized weights get their
 * scheme, but no tensors yet. */
void select_weights(Plan *plan, Weights weights, Choices choices);

/* Whether the step's weight, which has been selected, could be in this scheme instead. */
bool could_take(const Plan *plan, const Step *step, const Scheme *scheme);
/* Brings the steps and the output up to date, after some steps got another such choice. */
void apply_choices(Plan *plan);

/* Does for --like what select_weights() does. */
void imitate(Plan *plan, Weights weights);

/* Gives the steps their inputs, and says which have none. Fails if the statistics are
 * another model's. */
void give_statistics(const Plan *plan);

/* For --size and --bits. Fails if the plan is too large already, and otherwise raises to 8 bits the
 * weights that gain the most for a byte. */
void fit_size(Plan *plan);
/* Its parts. The first leaves out what would cost the model one of its engines, if it can. */
Candidates find_candidates(Plan *plan);
void estimate_gains(const Plan *plan, Candidates candidates);

/* Gives each step its kept_scale: the source's, if it keeps its format, or else its siblings'. */
void find_kept_scales(const Plan *plan);

/* Whether statistics would give any of the output's weights a scale of activations. */
bool measures_input_scales(const Output *output);

/* Keeps the source's dynamic activations, and gives the entries their scales: the source's, or
 * else from the statistics. A scale is guessed, with a note, only if the user asks for one. */
void settle_activations(Plan *plan);

/* The checkpoint's tensor for the same scale as one of this name in any layout, or NULL. */
Stored *find_cache_scale(const Checkpoint *checkpoint, const char *name);

/* If the output's layout has a place for the input's, adds a step for each, and has the config
 * declare the cache. They hold in whatever format the weights get. */
void keep_cache_scales(Plan *plan);
/* For --kv-cache fp8: the same, with scales from the statistics in place of the input's. */
void calibrate_cache_scales(Plan *plan);

/* Gives each step its tensors, in a shard that has its header. */
void make_shards(Plan *plan);
/* Undoes that. */
void discard_shards(Plan *plan);

/* The source's, but for how it is quantized, and the type of what is decoded. */
Json *make_config(const Plan *plan);
