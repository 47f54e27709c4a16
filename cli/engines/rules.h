/* All that the data says of the engines for one model in one layout. It is found once, before any
 * weight is chosen. */
#pragma once

#include "layouts/layout.h"
#include "limits.h"

typedef struct FormatRules {
    Bits load_experts;        /* the engines that do, given the activations that they need */
    Bits need_activations[2]; /* those that do for Linears, and for experts */
} FormatRules;

typedef struct Rules {
    const Output *output;
    const EngineData *data;
    Bits engines; /* that have the layout, and may have the model */
    LIST(const Limit) limits;
    MAP(const FormatRules *) formats;
} Rules;

/* The output has no entries yet. */
Rules find_rules(const EngineData *data, const Output *output);

/* Fails if no engine could load any such output. */
void check_model(const Rules *rules);

/* Whether the config has the engine quantize activations beside this scheme, and find their scales
 * as it runs. */
bool has_dynamic_activations(const Rules *rules, const Scheme *scheme, bool for_experts);

/* Whether some engine loads experts in this scheme. */
bool loads_experts(const Rules *rules, const Scheme *scheme);
/* The engines that take a stack of experts as a matrix for each. */
Bits splitting_engines(const Rules *rules, const Scheme *scheme);
