#include "yaml.h"

#include <yaml.h>

enum { ROOT = 1, MAX_DEPTH = 100 };

static int checked(int result) {
    need_memory(result);
    return result;
}

static yaml_node_t *node_of(Yaml *document, int id) { return yaml_document_get_node(document, id); }

static const char *scalar_of(Yaml *document, int id) {
    const yaml_node_t *node = node_of(document, id);
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

/* ---- Reading ---- */

static void begin_parsing(yaml_parser_t *parser, const char *yaml) {
    checked(yaml_parser_initialize(parser));
    yaml_parser_set_input_string(parser, (const unsigned char *)yaml, strlen(yaml));
}

static bool has_anchor(const yaml_event_t *event) {
    return (event->type == YAML_SCALAR_EVENT && event->data.scalar.anchor) ||
           (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.anchor) ||
           (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.anchor);
}

/* libyaml takes time in the square of the depth, and writes by recursion, even through aliases. So
 * each anchor counts as a level. */
static const char *find_excess(const char *yaml) {
    yaml_parser_t parser;
    begin_parsing(&parser, yaml);
    size_t depth = 0, documents = 0;
    for (yaml_event_t event; depth <= MAX_DEPTH && yaml_parser_parse(&parser, &event) && event.type;
         yaml_event_delete(&event)) {
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        depth += has_anchor(&event);
        documents += event.type == YAML_DOCUMENT_START_EVENT;
    }
    const char *problem =
        parser.error        ? text("%s, in line %zu", parser.problem, parser.problem_mark.line + 1)
        : depth > MAX_DEPTH ? text("more than %d levels and anchors", MAX_DEPTH)
        : documents > 1     ? "several documents"
                            : NULL;
    yaml_parser_delete(&parser);
    return problem;
}

Yaml *parse_mapping(const char *yaml, const char **problem) {
    if ((*problem = find_excess(yaml)))
        return NULL;
    Yaml *document = allocate(sizeof *document);
    yaml_parser_t parser;
    begin_parsing(&parser, yaml);
    *problem = yaml_parser_load(&parser, document) ? NULL : parser.problem;
    yaml_parser_delete(&parser);
    if (*problem)
        return NULL;
    if (!node_of(document, ROOT))
        checked(yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE));
    *problem = node_of(document, ROOT)->type == YAML_MAPPING_NODE ? NULL : "it has no keys";
    return *problem ? NULL : document;
}

Texts scalars_at(Yaml *mapping, const char *key) {
    const yaml_node_t *root = node_of(mapping, ROOT);
    int value = 0;
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         pair < root->data.mapping.pairs.top; pair++)
        value = equal(scalar_of(mapping, pair->key), key) ? pair->value : value;
    if (!value)
        return NULL;
    const yaml_node_t *node = node_of(mapping, value);
    const bool is_list = node->type == YAML_SEQUENCE_NODE;
    const int *end = is_list ? node->data.sequence.items.top : &value + 1;
    Texts scalars = NULL;
    for (const int *id = is_list ? node->data.sequence.items.start : &value; id < end; id++) {
        const char *scalar = scalar_of(mapping, *id);
        if (scalar && *scalar)
            append(&scalars, text("%s", scalar));
    }
    return scalars;
}

/* ---- Writing ---- */

void remove_from_mapping(Yaml *mapping, const char *key) {
    yaml_node_t *root = node_of(mapping, ROOT);
    yaml_node_pair_t *kept = root->data.mapping.pairs.start;
    for (const yaml_node_pair_t *pair = kept; pair < root->data.mapping.pairs.top; pair++) {
        if (!equal(scalar_of(mapping, pair->key), key))
            *kept++ = *pair;
    }
    root->data.mapping.pairs.top = kept;
}

/* libyaml quotes what the syntax needs, but not what would read as a number or a boolean. */
static int add_string(Yaml *document, const char *value) {
    const bool is_word = matches_any(value, "[A-Za-z]*") &&
                         !matches_any(in_lower_case(value), "y n yes no true false on off null");
    const int id = yaml_document_add_scalar(document, NULL, (yaml_char_t *)value, -1,
                                            is_word ? YAML_PLAIN_SCALAR_STYLE
                                                    : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
    return checked(id);
}

static void set_node(Yaml *mapping, const char *key, int value) {
    remove_from_mapping(mapping, key);
    checked(yaml_document_append_mapping_pair(mapping, ROOT, add_string(mapping, key), value));
}

void set_scalar(Yaml *mapping, const char *key, const char *value) {
    set_node(mapping, key, add_string(mapping, value));
}

void set_scalars(Yaml *mapping, const char *key, Texts values) {
    const int list = checked(yaml_document_add_sequence(mapping, NULL, YAML_BLOCK_SEQUENCE_STYLE));
    FOR_EACH (const char, value, values)
        checked(yaml_document_append_sequence_item(mapping, list, add_string(mapping, value)));
    set_node(mapping, key, list);
}

static int take_output(void *pieces, unsigned char *bytes, size_t size) {
    append((Texts *)pieces, text("%.*s", (int)size, (const char *)bytes));
    return 1;
}

char *mapping_text(Yaml *mapping) {
    Texts pieces = NULL;
    yaml_emitter_t emitter;
    checked(yaml_emitter_initialize(&emitter));
    yaml_emitter_set_output(&emitter, take_output, (void *)&pieces);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    node_of(mapping, ROOT)->data.mapping.style = YAML_BLOCK_MAPPING_STYLE;
    /* A "---" of its own would end a card's metadata early. */
    mapping->start_implicit = mapping->end_implicit = true;
    checked(yaml_emitter_dump(&emitter, mapping));
    yaml_emitter_delete(&emitter);
    return join_texts(pieces, "");
}
