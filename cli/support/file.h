/* Files and folders. Whatever goes wrong is a failure that names the path. */
#pragma once

#include "basics.h"
#include "system.h"

typedef struct File {
    const char *path; /* as messages name it */
    Handle handle;
    Status status;
} File;

/* With the system's reason. */
_Noreturn void fail_on(const char *path, const char *action);

File open_file(const char *path);
/* Creates `path`, which messages call `shown_as`. */
File create_file(const char *path, const char *shown_as);
/* Waits for the disk, where a full one may only now show, and closes the file. */
void finish_file(const File *file);

void read_at(const File *file, void *buffer, size_t size, uint64_t offset);
void write_at(const File *file, const void *buffer, size_t size, uint64_t offset);

/* The whole of a file, with a NUL after it. Closes the file. */
char *read_whole(const File *file, size_t limit);

/* Whether its path no longer leads to what was opened. */
bool has_changed(const File *file);

/* In either case, as ".gguf". */
bool has_extension(const char *path, const char *extension);
bool ends_in_separator(const char *path);
char *join_path(const char *folder, const char *name);
char *parent_of(const char *path);
char *last_name_of(const char *path);

/* A dangling link exists. */
bool exists(const char *path);
bool is_folder(const char *path);
bool same_file(Status a, Status b);
/* Sorted names, without the hidden ones. */
Texts list_folder(const char *path);
