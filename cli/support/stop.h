/* The one way out after a failure. */
#ifndef CLI_STOP_H
#define CLI_STOP_H

/* Ends the program, from any thread. A negative status is a signal to die of. */
_Noreturn void stop(int status, const char *message);

/* Sets what stop() does before it exits. */
void on_stop(void (*clean_up)(void));

#endif
