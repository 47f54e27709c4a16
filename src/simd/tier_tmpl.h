/* A vector tier's general kernels, which take any run.
 *
 * Parameters: TIER, the tier's name, and the primitives of primitives.h.
 */
#include "cast_tmpl.h"
#include "decode_tmpl.h"
#include "encode_tmpl.h"
#include "feedback_tmpl.h"
#include "maxima_tmpl.h"
#include "search_tmpl.h"

#include "core/kernels_tmpl.h"
