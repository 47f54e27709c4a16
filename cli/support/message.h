/* All that the command says. Each call writes one line. */
#ifndef CLI_MESSAGE_H
#define CLI_MESSAGE_H

#include "basics.h"
#include "mxcvt.h"
#include "stop.h"
#include "terminal.h"

enum { EXIT_USAGE = 2 };

void say(const char *format, ...) PRINTF_LIKE(1);  /* to standard output */
void note(const char *format, ...) PRINTF_LIKE(1); /* to standard error */

#define fail(...) stop(1, text(__VA_ARGS__))
#define fail_usage(...) stop(EXIT_USAGE, text(__VA_ARGS__))

/* Fails if the library did. */
void check(mxcvt_status status, const char *subject);

#endif
