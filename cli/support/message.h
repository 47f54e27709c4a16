/* All that the command says. Each call writes one line. */
#pragma once

#include "basics.h"
#include "mxcvt.h"
#include "stop.h"
#include "terminal.h"

enum { EXIT_USAGE = 2 };

void say(const char *format, ...) PRINTF_LIKE(1);  /* to standard output */
void note(const char *format, ...) PRINTF_LIKE(1); /* to standard error */

/* For a trial of what will be done again in earnest. A failure is still told. */
void silence_notes(bool silent);

#define fail(...) stop(1, text(__VA_ARGS__))
#define fail_usage(...) stop(EXIT_USAGE, text(__VA_ARGS__))

/* Fails if the library did. */
void check(mxcvt_status status, const char *subject);

/* mxcvt_convert() with its defaults. */
static inline void cast(void *to, mxcvt_type to_type, const void *from, mxcvt_type from_type,
                        size_t count) {
    check(mxcvt_convert(to, to_type, from, from_type, count, NULL), "a cast");
}
