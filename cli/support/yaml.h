/* A YAML mapping that can be edited, through libyaml. What is not edited keeps its meaning, but
 * comments are lost. */
#pragma once

#include "basics.h"

typedef struct yaml_document_s Yaml;

/* Empty text gives an empty mapping. After NULL, `problem` says what is wrong with the text. */
Yaml *parse_mapping(const char *yaml, const char **problem);

/* The key's scalar, or the scalars in its list. */
Texts scalars_at(Yaml *mapping, const char *key);

void remove_from_mapping(Yaml *mapping, const char *key);
/* Both replace the key, at the mapping's end. A parser will take each value for a string. */
void set_scalar(Yaml *mapping, const char *key, const char *value);
void set_scalars(Yaml *mapping, const char *key, Texts values);

/* A new string. It uses up the mapping. */
char *mapping_text(Yaml *mapping);
