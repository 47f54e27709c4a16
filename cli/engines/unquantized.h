/* The weights that a layout's engines need unquantized, or are not known to take quantized. */
#pragma once

#include "rules.h"

/* `included`: the user asks that it be quantized, which overrules what is merely not known. */
Reason why_unquantized(const Rules *rules, const Weight *weight, const Scheme *scheme,
                       bool included);
