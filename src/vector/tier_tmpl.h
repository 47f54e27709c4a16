/* A vector tier's general kernels. The including file defines TIER and the primitives of lanes.h.
 */
#include "noise.h"

#include "wide_tmpl.h"

#include "factors_tmpl.h"
#include "maxima_tmpl.h"
#include "round_tmpl.h"
#include "scales_tmpl.h"
#include "unpack_tmpl.h"

#include "cast_tmpl.h"
#include "decode_tmpl.h"
#include "encode_tmpl.h"
#include "search_tmpl.h"

#include "kernels_tmpl.h"
