#pragma once

#include "plan/request.h"

void run_convert(const Options *options); /* quantize, dequantize and repack */
void run_compare(const Options *options);
void run_info(const Options *options);

/* Exits after --help or --version, and after a mistake. */
Options parse_options(int argc, char **argv);
