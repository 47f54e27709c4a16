/* The one way out after a failure. */
#pragma once

/* Ends the program, from any thread. A negative status is a signal to die of. */
_Noreturn void stop(int status, const char *message);

/* Sets what stop() does before it exits. */
void on_stop(void (*clean_up)(void));
