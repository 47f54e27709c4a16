/* Regular expressions for what is above a module's leaf. */
#pragma once

#include "models/family.h"

/* The prefix that matches every module. */
#define ANY_PARTS "(.*\\.)?"

/* Those that match the module, from the vaguest to its whole name. One matches another module too
 * if that one's list has the same text. */
Texts prefixes_of(const Family *family, const char *name);
