/* Whether a limit holds of an output. */
#pragma once

#include "layouts/layout.h"
#include "limits.h"

/* NULL unless it holds for the engine, which is one bit, and the group's format. Otherwise the text
 * for its {which}, which may be empty. Its layouts and models are not looked at. */
const char *limit_holds(const Limit *limit, Bits engine, const Output *output,
                        const FormatGroup *group);
