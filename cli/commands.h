#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "options.h"

void run_convert(const Options *options); /* quantize, dequantize and repack */
void run_compare(const Options *options);
void run_info(const Options *options);

#endif
