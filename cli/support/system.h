/* All that the command asks of an operating system. Each has a file in system/.
 *
 * Text is UTF-8. Nothing here prints: after a failure, system_error() gives the reason. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

const char *system_error(void);

/* ---- The process ---- */

/* Readies the standard streams and the limits, and returns the command line. */
char **start_process(int *argc, char **argv);
/* At once, from any thread. A negative status is a signal to die of. */
_Noreturn void end_process(int status);
/* Sends Ctrl-C and other such signals to `handler`, and makes a write that cannot be done fail. */
void catch_signals(void (*handler)(int number));

/* Runs the program of this name that lies beside this one, or else is on the PATH, and ends as it
 * does. `arguments` is the command line from its second word on. Returns if it cannot. */
void hand_over_to(const char *program, char **arguments);

size_t usable_cores(void);
/* On a monotonic clock. */
double seconds_now(void);

/* ---- Text ---- */

/* As fnmatch() without flags has it, in the C locale. */
bool matches_glob(const char *string, const char *glob);
/* As one word for the system's usual shell. */
const char *for_a_shell(const char *path);
/* Whether standard error is a terminal that can draw a line again. */
bool has_terminal(void);

/* ---- Names ---- */

extern const char path_separators[];
/* Of what a path has before its first separator or name, such as a drive. */
size_t drive_length(const char *path);
/* A path of the folder that really holds this one, whatever links lead to it. */
const char *folder_above(const char *folder);

typedef enum FileKind { NO_FILE, REGULAR_FILE, FOLDER, OTHER_FILE } FileKind;

typedef struct Status {
    FileKind kind;
    uint64_t volume, number[2];
    uint64_t size;
    uint64_t written, changed; /* in the system's ticks; no program can set the second back */
} Status;

/* All zero after a failure. A link is an OTHER_FILE to the second. */
Status status_of(const char *path);
Status own_status_of(const char *path);

/* Gives `add` each name, but those that the system keeps for itself. */
bool read_folder(const char *path, void (*add)(void *names, const char *name), void *names);
bool can_write_in(const char *folder);
/* In bytes, or UINT64_MAX where the file system does not say. */
uint64_t free_space(const char *folder);

bool create_folder(const char *path);
bool delete_folder(const char *path);
/* One that is not there counts as deleted. */
bool delete_file(const char *path);
/* In one step, over any file at `to`. */
bool rename_file(const char *from, const char *to);
/* Orders renames across a loss of power, where the file system can. */
void flush_folder(const char *path);

typedef enum Lock { LOCKED, LOCKED_BY_ANOTHER, CANNOT_OPEN } Lock;
/* Until the process ends, however it does. `status` gets that of the folder that was locked. */
Lock lock_folder(const char *path, Status *status);

/* ---- Open files, which threads may share ---- */

typedef intptr_t Handle;
enum { NO_HANDLE = -1 };

Handle open_to_read(const char *path);
/* Makes an empty file, and follows no link. */
Handle open_to_write(const char *path);
Status status_of_open(Handle file);

/* Each returns how many bytes it moved, or -1. */
int64_t read_some(Handle file, void *buffer, size_t size, uint64_t offset);
int64_t write_some(Handle file, const void *buffer, size_t size, uint64_t offset);

/* Brings these bytes into the system's cache, where it can. It may wait for the disk. */
void read_into_cache(Handle file, size_t size, uint64_t offset);
bool flush_handle(Handle file);
bool close_handle(Handle file);
