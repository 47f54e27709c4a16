#include "terminal.h"

#include <pthread.h>
#include <stdbool.h>

#include "system.h"

static pthread_mutex_t status_lock = PTHREAD_MUTEX_INITIALIZER;
static bool has_status;

size_t control_length(const char *text) {
    const unsigned char *c = (const unsigned char *)text;
    if (c[0] < ' ' || c[0] == 0x7f)
        return 1;
    if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
        return 2;
    const bool reorders_text = c[0] == 0xe2 && ((c[1] == 0x80 && c[2] >= 0xa8 && c[2] <= 0xae) ||
                                                (c[1] == 0x81 && c[2] >= 0xa6 && c[2] <= 0xa9));
    return reorders_text ? 3 : 0;
}

static void print_escaped(FILE *stream, const char *line) {
    while (*line) {
        size_t escaped = control_length(line);
        if (escaped == 0)
            putc(*line++, stream);
        while (escaped-- > 0)
            fprintf(stream, "\\x%02x", (unsigned char)*line++);
    }
    putc('\n', stream);
}

void print_line(const char *line) { print_escaped(stdout, line); }

void print_note(const char *line) {
    end_status();
    fflush(stdout);
    fputs("mxcvt: ", stderr);
    print_escaped(stderr, line);
    fflush(stderr); /* not every C library buffers by lines */
}

static void replace_status(const char *line, bool stays) {
    pthread_mutex_lock(&status_lock);
    if (has_status) {
        fprintf(stderr, "\r%s\033[K", line);
        fflush(stderr);
    }
    has_status &= stays;
    pthread_mutex_unlock(&status_lock);
}

void begin_status(void) { has_status = has_terminal(); }
void draw_status(const char *line) { replace_status(line, true); }
void end_status(void) { replace_status("", false); }

Short in_bytes(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB", NULL};
    size_t unit = 0;
    for (; bytes >= 999.5 && units[unit + 1]; unit++)
        bytes /= 1000;
    Short result;
    snprintf(result.text, sizeof result.text, "%.3g %s", bytes, units[unit]);
    return result;
}
