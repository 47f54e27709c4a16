/* The formats to test. Nothing is listed by hand: the library is asked about each combination of
 * field values. */
#ifndef FORMATS_H
#define FORMATS_H

#include "support.h"

enum { ACCEPTED_FORMATS = 1060, RULES = MXCVT_SCALE_SEARCH_SUBNORMAL + 1 };

/* A quick run has the blocks that models use, and a sample of the others. */
extern mxcvt_format formats[ACCEPTED_FORMATS];
extern size_t format_count, formats_accepted;

/* A group setup, which reports the tiers too. */
int find_formats(void **state);

/* A type that can be quantized. */
mxcvt_type random_source(void);
float random_scale(void);
void give_scales(mxcvt_tensor *tensor);
bool rule_is_accepted(mxcvt_format format, const mxcvt_options *options);
/* A rounding and a scale rule that suit the format. */
mxcvt_options random_options(mxcvt_format format);
/* The least number of columns from `cols` on that the packing takes. */
size_t fitting_cols(mxcvt_format format, size_t cols);

#endif
