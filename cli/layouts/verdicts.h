/* Which engines load a whole output in one of their layouts, and why the others do not. */
#ifndef CLI_VERDICTS_H
#define CLI_VERDICTS_H

#include "layout.h"

/* A list of Loader. */
List engines_loaders(const Output *output);

/* Gives the engine among them this obstacle, unless it has one. That may be NULL. */
void obstruct(const List *loaders, Engines engine, const char *obstacle);

#endif
