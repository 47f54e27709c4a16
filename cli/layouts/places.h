/* Regular expressions for what is above a module's leaf. */
#ifndef CLI_PLACES_H
#define CLI_PLACES_H

#include "models/families.h"
#include "support/basics.h"

/* The place that every module is in. */
#define ANY_PARTS "(.*\\.)?"

/* Patterns for where a module is, from the best to its whole name. Another module is in
 * one of these places if its own list has the same text. */
List places_of(const Family *family, const char *name);

#endif
