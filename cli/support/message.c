#include "message.h"

static void print_with(void (*print)(const char *), const char *format, va_list arguments) {
    char *line = text_from(format, arguments);
    print(line);
    release(line);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_with(print_line, format, arguments);
    va_end(arguments);
}

static bool notes_are_silent;

void silence_notes(bool silent) { notes_are_silent = silent; }

void note(const char *format, ...) {
    if (notes_are_silent)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_with(print_note, format, arguments);
    va_end(arguments);
}

void check(mxcvt_status status, const char *subject) {
    if (status != MXCVT_OK)
        fail("%s: %s", subject, mxcvt_status_text(status));
}
