/* What Linux and macOS share. */
#include "posix.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "support/basics.h"

const char *system_error(void) { return strerror(errno); }

/* ---- The process ---- */

char **start_process(int *argc, char **argv) {
    (void)argc;
    /* Every shard stays open, so that what is read is what was planned. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = MAX(limit.rlim_cur, most_open_files(limit.rlim_max));
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    return argv;
}

void end_process(int status) {
    if (status < 0) {
        signal(-status, SIG_DFL);
        raise(-status);
    }
    _exit(status < 0 ? 128 - status : status);
}

void catch_signals(void (*handler)(int number)) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (signal(signals[i], handler) == SIG_IGN) /* as under nohup */
            signal(signals[i], SIG_IGN);
    }
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
}

void hand_over_to(const char *program, char **arguments) {
    const char *own = own_path();
    arguments[0] = (char *)program;
    if (own)
        execv(text("%.*s/%s", (int)(strrchr(own, '/') - own), own, program), arguments);
    execvp(program, arguments);
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* ---- Text ---- */

bool matches_glob(const char *string, const char *glob) { return fnmatch(glob, string, 0) == 0; }

const char *for_a_shell(const char *path) { return for_posix_shell(path); }

bool has_terminal(void) { return isatty(STDERR_FILENO); }

/* ---- Names ---- */

const char path_separators[] = "/";

size_t drive_length(const char *path) {
    (void)path;
    return 0;
}

const char *folder_above(const char *folder) { return text("%s/..", folder); }

static uint64_t in_nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static Status status_from(int result, const struct stat *found) {
    if (result != 0)
        return (Status){0};
    const FileKind kind = S_ISREG(found->st_mode)   ? REGULAR_FILE
                          : S_ISDIR(found->st_mode) ? FOLDER
                                                    : OTHER_FILE;
    const Times times = times_of(found);
    return (Status){kind,
                    (uint64_t)found->st_dev,
                    {found->st_ino},
                    (uint64_t)found->st_size,
                    in_nanoseconds(times.written),
                    in_nanoseconds(times.changed)};
}

Status status_of(const char *path) {
    struct stat found;
    return status_from(stat(path, &found), &found);
}

Status own_status_of(const char *path) {
    struct stat found;
    return status_from(lstat(path, &found), &found);
}

bool read_folder(const char *path, void (*add)(void *names, const char *name), void *names) {
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    for (const struct dirent *entry; (errno = 0, entry = readdir(folder));)
        add(names, entry->d_name);
    const int error = errno;
    closedir(folder);
    errno = error;
    return error == 0;
}

bool can_write_in(const char *folder) { return access(folder, W_OK | X_OK) == 0; }
bool create_folder(const char *path) { return mkdir(path, 0777) == 0; }
bool delete_folder(const char *path) { return rmdir(path) == 0; }
bool delete_file(const char *path) { return unlink(path) == 0 || errno == ENOENT; }
bool rename_file(const char *from, const char *to) { return rename(from, to) == 0; }

void flush_folder(const char *path) {
    const int folder = open(path, O_RDONLY | O_DIRECTORY);
    if (folder >= 0) {
        flush_handle(folder);
        close(folder);
    }
}

Lock lock_folder(const char *path, Status *status) {
    const int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (folder < 0)
        return CANNOT_OPEN;
    *status = status_of_open(folder);
    const bool held = flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    return held ? LOCKED_BY_ANOTHER : LOCKED;
}

/* ---- Open files ---- */

/* Without O_NONBLOCK, opening a pipe would wait for a writer. */
Handle open_to_read(const char *path) { return open(path, O_RDONLY | O_NONBLOCK); }

Handle open_to_write(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0666);
}

Status status_of_open(Handle file) {
    struct stat found;
    return status_from(fstat((int)file, &found), &found);
}

int64_t read_some(Handle file, void *buffer, size_t size, uint64_t offset) {
    return pread((int)file, buffer, size, (off_t)offset);
}

int64_t write_some(Handle file, const void *buffer, size_t size, uint64_t offset) {
    return pwrite((int)file, buffer, size, (off_t)offset);
}

bool close_handle(Handle file) { return close((int)file) == 0; }
