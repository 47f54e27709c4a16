#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "posix.h"

Times times_of(const struct stat *status) { return (Times){status->st_mtim, status->st_ctim}; }

rlim_t most_open_files(rlim_t hard_limit) { return hard_limit; }

char *own_path(void) { return realpath("/proc/self/exe", NULL); }

size_t usable_cores(void) {
    cpu_set_t set;
    const bool known = sched_getaffinity(0, sizeof set, &set) == 0;
    return (size_t)(known ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN));
}

uint64_t free_space(const char *folder) {
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    return (uint64_t)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
}

/* Unlike posix_fadvise(), an ordinary read fills the cache in large pages, for far less CPU time.
 */
void read_into_cache(Handle file, size_t size, uint64_t offset) {
    const int nowhere = open("/dev/null", O_WRONLY);
    if (nowhere >= 0) {
        sendfile(nowhere, (int)file, &(off_t){(off_t)offset}, size);
        close(nowhere);
    }
}

bool flush_handle(Handle file) { return fsync((int)file) == 0; }
