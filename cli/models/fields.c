#include "fields.h"

#include "support/message.h"

void refuse_value(const char *where, const char *wanted) { fail("%s: must be %s", where, wanted); }

const Json *expect_object(const Json *value, const char *where) {
    if (!is_object(value))
        refuse_value(where, "an object");
    return value;
}

void read_fields(void *into, const Field *fields, const Json *object, const char *where) {
    FOR_EACH_MEMBER (each, expect_object(object, where)) {
        const char *inner = text("%s%s%s", where, ends_with(where, " ") ? "" : ".", each.key);
        const Field *field = fields;
        while (field->key && !equal(field->key, each.key))
            field++;
        if (field->read)
            field->read((char *)into + field->offset, each.value, inner, field);
        if (field->key || equal(each.key, "comment"))
            continue;
        Texts keys = NULL;
        for (field = fields; field->key; field++)
            append(&keys, field->key);
        fail("%s: no such key; the keys there are %s", inner, join_texts(keys, ", "));
    }
}

void read_flag(void *member, const Json *value, const char *where, const Field *field) {
    (void)field;
    if (!(*(bool *)member = is_boolean(value, true)) && !is_boolean(value, false))
        refuse_value(where, "true or false");
}

void read_text(void *member, const Json *value, const char *where, const Field *field) {
    (void)field;
    if (!(*(const char **)member = string_of(value)) || !*string_of(value))
        refuse_value(where, "a string that is not empty");
}

static size_t find_choice(const char *name, const char *where, const Field *field) {
    Texts all = NULL;
    for (size_t i = 0; field->choices[i]; i++) {
        if (equal_in_any_case(field->choices[i], name))
            return i;
    }
    for (size_t i = 0; field->choices[i]; i++)
        append(&all, in_lower_case(field->choices[i]));
    fail("%s: \"%s\" is none of %s", where, name, join_texts(all, ", "));
}

static Texts strings_of(const Json *value, const char *where) {
    Texts strings = NULL;
    for (const char *string; (string = string_of(item_at(value, arrlenu(strings)))) && *string;)
        append(&strings, string);
    if (!is_array(value) || arrlenu(strings) < length_of(value))
        refuse_value(where, "a list of strings that are not empty");
    return strings;
}

void read_names(void *member, const Json *value, const char *where, const Field *field) {
    FOR_EACH (const char, name, strings_of(value, where)) {
        if (strpbrk(name, "*!"))
            fail("%s: takes whole names, and \"%s\" is a pattern", where, name);
        append((Texts *)member,
               field->choices ? field->choices[find_choice(name, where, field)] : name);
    }
}

void read_patterns(void *member, const Json *value, const char *where, const Field *field) {
    (void)field;
    FOR_EACH (const char, glob, strings_of(value, where)) {
        if (!add_pattern(member, glob))
            fail("%s: \"%s\" may have * only at its ends, and no ? or [", where, glob);
    }
}

void read_bits(void *member, const Json *value, const char *where, const Field *field) {
    Bits *bits = member;
    FOR_EACH (const char, name, strings_of(value, where)) {
        const Bits bit = (Bits)1 << find_choice(name + (*name == '!'), where, field);
        *bits = *name == '!' ? *bits & ~bit : *bits | bit;
    }
}
