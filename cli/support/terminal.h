/* Lines on the user's screen. Nothing here allocates, so it can tell of any failure. */
#pragma once

#include <stdio.h>

/* The length of the control character that starts this UTF-8 text, or zero. */
size_t control_length(const char *text);

/* Control characters are escaped, because names come from other people's files. */
void print_line(const char *line);
void print_note(const char *line); /* to standard error, where it ends the status line */

/* A line that is drawn again and again, if standard error is a terminal. Any thread may draw. */
void begin_status(void);
void draw_status(const char *line);
void end_status(void);

/* As "1.25 GB", by value so that it can be an argument of printf(). */
typedef struct Short {
    char text[24];
} Short;
Short in_bytes(double bytes);
