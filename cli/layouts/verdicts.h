/* Which engines load a whole output in one of their layouts, and why the others do not. */
#ifndef CLI_VERDICTS_H
#define CLI_VERDICTS_H

#include "layout.h"

/* A list of Loader. */
List engines_loaders(const Output *output);

/* NULL if the engine lacks the model. */
Loader *find_loader(const List *loaders, Engines engine);
/* Gives the engine among them this obstacle, if it is one, unless it has a worse. */
void obstruct(const List *loaders, Engines engine, Obstacle obstacle);

#endif
