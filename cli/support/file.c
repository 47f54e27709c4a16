#include "file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

#include "message.h"

void fail_on(const char *path, const char *action) {
    fail("%s: cannot %s: %s", path, action, strerror(errno));
}

File open_file(const char *path) {
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    File file = {.path = path, .descriptor = open(path, O_RDONLY | O_NONBLOCK)};
    if (file.descriptor < 0 || fstat(file.descriptor, &file.status) != 0)
        fail_on(path, "open");
    if (!S_ISREG(file.status.st_mode))
        fail("%s: not a regular file", path);
    return file;
}

File create_file(const char *path, const char *shown_as) {
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0666);
    if (descriptor < 0)
        fail_on(shown_as, "create");
    return (File){.path = shown_as, .descriptor = descriptor};
}

void finish_file(const File *file) {
    if (fsync(file->descriptor) != 0 || close(file->descriptor) != 0)
        fail_on(file->path, "write");
}

void read_at(const File *file, void *buffer, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const ssize_t count =
            pread(file->descriptor, (char *)buffer + done, size - done, (off_t)(offset + done));
        if (count < 0)
            fail_on(file->path, "read");
        if (count == 0)
            fail("%s: became shorter while it was read", file->path);
        done += (size_t)count;
    }
}

void write_at(const File *file, const void *buffer, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = pwrite(file->descriptor, (const char *)buffer + done, size - done,
                                     (off_t)(offset + done));
        if (count <= 0)
            fail_on(file->path, "write");
        done += (size_t)count;
    }
}

char *read_whole(const File *file, size_t limit) {
    const size_t size = (size_t)file->status.st_size;
    if (size > limit)
        fail("%s: larger than the limit of %zu bytes", file->path, limit);
    char *content = allocate(size + 1);
    read_at(file, content, size, 0);
    close(file->descriptor);
    return content;
}

static bool same_time(struct timespec a, struct timespec b) {
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

bool has_changed(const File *file) {
    const struct stat *then = &file->status;
    struct stat now;
    return stat(file->path, &now) != 0 || !same_file(&now, then) || now.st_size != then->st_size ||
           !same_time(now.st_mtim, then->st_mtim) || !same_time(now.st_ctim, then->st_ctim);
}

char *join_path(const char *folder, const char *name) {
    return text("%s%s%s", folder, !*folder || ends_with(folder, "/") ? "" : "/", name);
}

char *parent_of(const char *path) { return dirname(text("%s", path)); }

char *last_name_of(const char *path) { return basename(text("%s", path)); }

bool exists(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

List list_folder(const char *path) {
    struct dirent **entries;
    const int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0)
        fail_on(path, "list");
    List names = {0};
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            append(&names, text("%s", entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return names;
}
