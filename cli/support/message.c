#include "message.h"

#include <stdio.h>

#include "progress.h"

/* The length of the control character at `c`, in UTF-8, or zero. */
static size_t control_length(const unsigned char *c) {
    if (c[0] < ' ' || c[0] == 0x7f)
        return 1;
    if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
        return 2;
    const bool reorders_text = c[0] == 0xe2 && ((c[1] == 0x80 && c[2] >= 0xa8 && c[2] <= 0xae) ||
                                                (c[1] == 0x81 && c[2] >= 0xa6 && c[2] <= 0xa9));
    return reorders_text ? 3 : 0;
}

static void print_line(FILE *stream, const char *prefix, const char *format, va_list arguments) {
    char *line = text_from(format, arguments);
    fputs(prefix, stream);
    for (const unsigned char *c = (const unsigned char *)line; *c;) {
        size_t escaped = control_length(c);
        if (escaped == 0)
            putc(*c++, stream);
        while (escaped-- > 0)
            fprintf(stream, "\\x%02x", *c++);
    }
    putc('\n', stream);
    release(line);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, "", format, arguments);
    va_end(arguments);
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    end_progress();
    fflush(stdout);
    print_line(stderr, "mxcvt: ", format, arguments);
    va_end(arguments);
}

void check(mxcvt_status status, const char *subject) {
    if (status != MXCVT_OK)
        fail("%s: %s", subject, mxcvt_status_text(status));
}

Short in_bytes(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    Short result;
    snprintf(result.text, sizeof result.text, "%.3g %s", bytes, units[unit]);
    return result;
}
