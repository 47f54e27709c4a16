/* Lists of modules by name, for the layouts that have no patterns. An engine compares them with
 * its own names, so they hold those too: a joined matrix's, and one for all of a layer's experts.
 */
#pragma once

#include "layout.h"

/* For NULL, the wide ones. */
Set names_in_group(const Output *output, const FormatGroup *group);

/* Arrays for the wide modules: to be matched whole, or as globs and substrings. */
Json *wide_names(const Output *output);
Json *wide_globs(const Output *output);
