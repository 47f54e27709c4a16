/* The formats that the options name, as a layout has them, and their scale rules. */
#pragma once

#include "plan.h"

typedef LIST(const Choice) Choices;

/* With no glob, and the lowest rank. */
Choice *new_choice(const Options *options, const Scheme *scheme);

/* By rank, with --format first. There are none when repacking. Fails if the layout lacks one. */
Choices find_choices(const Options *options, const Layout *layout);
/* The first that the layout lacks, or NULL. */
const char *missing_format(const Options *options, const Layout *layout);

/* The user's rule if the format takes it, and otherwise its best. */
mxcvt_scale_rule choose_rule(const Options *options, const char *name, mxcvt_format format);
