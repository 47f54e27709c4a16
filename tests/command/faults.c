/* Preloaded into the command. FAULT_AT=n makes its nth change to the disk go wrong, in the way that
 * FAULT names: "full", or a signal's number. FAULT=threads lets no thread start, and FAULT=flush
 * fails the first flush that is made in the background. */
#undef _FILE_OFFSET_BITS /* which would make pwrite() and pwrite64() one */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static bool fault_is(const char *name) { return strcmp(setting("FAULT"), name) == 0; }

static bool fails(void) {
    static atomic_long changes;
    if (++changes != strtol(setting("FAULT_AT"), NULL, 10))
        return false;
    fputs("fault\n", stderr);
    errno = ENOSPC;
    return fault_is("full") || raise((int)strtol(setting("FAULT"), NULL, 10)) != 0;
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset) {
    return fails() ? -1 : REAL(pwrite)(fd, buf, n, offset);
}
ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset) {
    return fails() ? -1 : REAL(pwrite64)(fd, buf, n, offset);
}
int rename(const char *old, const char *new) { return fails() ? -1 : REAL(rename)(old, new); }
int unlink(const char *name) { return fails() ? -1 : REAL(unlink)(name); }
int mkdir(const char *path, mode_t mode) { return fails() ? -1 : REAL(mkdir)(path, mode); }

int fsync(int fd) {
    static atomic_flag has_failed = ATOMIC_FLAG_INIT;
    if (!fault_is("flush") || gettid() == getpid() || atomic_flag_test_and_set(&has_failed))
        return REAL(fsync)(fd);
    fputs("fault\n", stderr);
    errno = EIO;
    return -1;
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*routine)(void *),
                   void *arg) {
    if (!fault_is("threads"))
        return REAL(pthread_create)(thread, attr, routine, arg);
    fputs("fault\n", stderr);
    return EAGAIN;
}
