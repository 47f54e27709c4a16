#pragma once

#include "plan/request.h"

void run_convert(const Options *options); /* quantize, dequantize and repack */
void run_compare(const Options *options);
void run_info(const Options *options);

/* NULL past the last. */
const char *helper_name(size_t index);
/* Returns only if the command line does not start with a helper's name. */
void run_any_helper(char **argv);

/* Exits after --help or --version, and after a mistake. */
Options parse_options(int argc, char **argv);
