/* Which engines load a whole output in one of their layouts, and why the others do not. */
#ifndef CLI_VERDICTS_H
#define CLI_VERDICTS_H

#include "layout.h"

/* A list of Loader. */
List engines_loaders(const Output *output);

#endif
