/* All that the command prints. Each call writes one line, in which control characters are escaped,
 * because names come from other people's files. */
#ifndef CLI_MESSAGE_H
#define CLI_MESSAGE_H

#include "basics.h"
#include "mxcvt.h"

enum { EXIT_USAGE = 2 };

void say(const char *format, ...) PRINTF_LIKE(1);  /* to standard output */
void note(const char *format, ...) PRINTF_LIKE(1); /* to standard error */

/* Ends the program, from any thread. A negative status is a signal to die of. */
_Noreturn void stop(int status, const char *message);
#define fail(...) stop(1, text(__VA_ARGS__))
#define fail_usage(...) stop(EXIT_USAGE, text(__VA_ARGS__))

/* Sets what stop() does before it exits. */
void on_stop(void (*clean_up)(void));

/* Fails if the library did. */
void check(mxcvt_status status, const char *subject);

/* As "1.25 GB", by value so that it can be an argument of say(). */
typedef struct Short {
    char text[24];
} Short;
Short in_bytes(double bytes);

#endif
