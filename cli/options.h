/* The command line. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "plan/request.h"

/* Exits after --help or --version, and after a mistake. */
Options parse_options(int argc, char **argv);

extern const char help_text[];

#endif
