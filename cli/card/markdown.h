/* Text from users and from files, made safe for Markdown. Each function returns a new string of one
 * line in UTF-8, in which any other byte is written as \xNN. */
#pragma once

/* For a sentence. */
char *as_markdown(const char *string);

/* For a fenced block, in a line that cannot start with a fence. */
char *as_code(const char *string);
