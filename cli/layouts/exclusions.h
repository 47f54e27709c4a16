/* Lists of modules by name, for the layouts that have no patterns. An engine compares them with
 * its own names, so they hold those too: a joined matrix's, and one for all of a layer's experts.
 */
#ifndef CLI_EXCLUSIONS_H
#define CLI_EXCLUSIONS_H

#include "layout.h"

/* As keys. */
Json *names_in_scheme(const Output *output, const Scheme *scheme);

/* Arrays for the wide modules: to be matched whole, or as globs and substrings. */
Json *wide_names(const Output *output);
Json *wide_globs(const Output *output);

/* Such a layout's refusal. */
const char *listing_refusal(const Output *output);

#endif
