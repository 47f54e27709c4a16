#include <fcntl.h>
#include <limits.h>
#include <mach-o/dyld.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#include "posix.h"

Times times_of(const struct stat *status) {
    return (Times){status->st_mtimespec, status->st_ctimespec};
}

/* The hard limit is usually infinity, which setrlimit() refuses. */
rlim_t most_open_files(rlim_t hard_limit) { return hard_limit < OPEN_MAX ? hard_limit : OPEN_MAX; }

char *own_path(void) {
    char path[PATH_MAX];
    return _NSGetExecutablePath(path, &(uint32_t){sizeof path}) == 0 ? realpath(path, NULL) : NULL;
}

size_t usable_cores(void) { return (size_t)sysconf(_SC_NPROCESSORS_ONLN); }

/* statvfs() counts blocks in 32 bits here. */
uint64_t free_space(const char *folder) {
    struct statfs disk;
    if (statfs(folder, &disk) != 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    return disk.f_bavail * disk.f_bsize;
}

void read_into_cache(Handle file, size_t size, uint64_t offset) {
    fcntl((int)file, F_RDADVISE, &(struct radvisory){(off_t)offset, (int)size});
}

/* fsync() reports a failed write, but leaves the data in the drive's cache. Not every file system
 * can empty that. */
bool flush_handle(Handle file) {
    if (fsync((int)file) != 0)
        return false;
    fcntl((int)file, F_FULLFSYNC);
    return true;
}
