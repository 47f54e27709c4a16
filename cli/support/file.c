#include "file.h"

#include "message.h"

void fail_on(const char *path, const char *action) {
    fail("%s: cannot %s: %s", path, action, system_error());
}

File open_file(const char *path) {
    File file = {.path = path, .handle = open_to_read(path)};
    if (file.handle == NO_HANDLE || (file.status = status_of_open(file.handle)).kind == NO_FILE)
        fail_on(path, "open");
    if (file.status.kind != REGULAR_FILE)
        fail("%s: not a regular file", path);
    return file;
}

File create_file(const char *path, const char *shown_as) {
    const File file = {.path = shown_as, .handle = open_to_write(path)};
    if (file.handle == NO_HANDLE)
        fail_on(shown_as, "create");
    return file;
}

void finish_file(const File *file) {
    if (!flush_handle(file->handle) || !close_handle(file->handle))
        fail_on(file->path, "write");
}

void read_at(const File *file, void *buffer, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const int64_t count =
            read_some(file->handle, (char *)buffer + done, size - done, offset + done);
        if (count < 0)
            fail_on(file->path, "read");
        if (count == 0)
            fail("%s: became shorter while it was read", file->path);
        done += (size_t)count;
    }
}

void write_at(const File *file, const void *buffer, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        const int64_t count =
            write_some(file->handle, (const char *)buffer + done, size - done, offset + done);
        if (count <= 0)
            fail_on(file->path, "write");
        done += (size_t)count;
    }
}

char *read_whole(const File *file, size_t limit) {
    const size_t size = (size_t)file->status.size;
    if (size > limit)
        fail("%s: larger than the limit of %zu bytes", file->path, limit);
    char *content = allocate(size + 1);
    read_at(file, content, size, 0);
    close_handle(file->handle);
    return content;
}

bool has_changed(const File *file) {
    const Status then = file->status, now = status_of(file->path);
    return !same_file(now, then) || now.size != then.size || now.written != then.written ||
           now.changed != then.changed;
}

bool has_extension(const char *path, const char *extension) {
    const size_t length = strlen(path), tail = strlen(extension);
    return length >= tail && equal_in_any_case(path + length - tail, extension);
}

static bool is_separator(char c) { return c && strchr(path_separators, c); }

bool ends_in_separator(const char *path) { return *path && is_separator(path[strlen(path) - 1]); }

char *join_path(const char *folder, const char *name) {
    const bool is_joined = !folder[drive_length(folder)] || ends_in_separator(folder);
    return text("%s%.*s%s", folder, !is_joined, path_separators, name);
}

/* Moves `end` back over separators, or over anything else, as far as the root. */
static size_t step_back(const char *path, size_t end, bool over_separators) {
    const size_t drive = drive_length(path), root = drive + strspn(path + drive, path_separators);
    while (end > root && is_separator(path[end - 1]) == over_separators)
        end--;
    return end;
}

char *parent_of(const char *path) {
    const size_t name = step_back(path, step_back(path, strlen(path), true), false);
    return name ? start_of(path, step_back(path, name, true)) : text(".");
}

char *last_name_of(const char *path) {
    const size_t end = step_back(path, strlen(path), true), name = step_back(path, end, false);
    return start_of(path + name, end - name);
}

bool exists(const char *path) { return own_status_of(path).kind != NO_FILE; }

bool is_folder(const char *path) { return status_of(path).kind == FOLDER; }

bool same_file(Status a, Status b) {
    return a.kind != NO_FILE && a.kind == b.kind && a.volume == b.volume &&
           memcmp(a.number, b.number, sizeof a.number) == 0;
}

static void add_name(void *names, const char *name) {
    if (name[0] != '.')
        append((Texts *)names, text("%s", name));
}

Texts list_folder(const char *path) {
    Texts names = NULL;
    if (!read_folder(path, add_name, &names))
        fail_on(path, "list");
    sort_texts(names);
    return names;
}
