#include "staging.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "support/message.h"

#define FINGERPRINT_NAME "fingerprint"
#define WRITING_NAME "writing"

static Destination destination;
static bool made_folder;

static char *staged_path(const char *name) { return join_path(destination.staging, name); }
static char *numbered_path(size_t number) { return staged_path(text("%zu", number)); }

bool is_staged(size_t number) { return exists(numbered_path(number)); }

static void remove_file(const char *path) {
    if (unlink(path) != 0 && errno != ENOENT)
        fail_on(path, "remove");
}

static bool make_folder(const char *path) {
    const bool made = mkdir(path, 0777) == 0;
    if (!made && !is_folder(path))
        fail_on(path, "create");
    return made;
}

static void move_file(const char *from, const char *to) {
    if (rename(from, to) != 0)
        fail_on(to, "create");
}

/* Orders renames across a loss of power, where the file system can. */
static void sync_folder(const char *path) {
    const int descriptor = open(path, O_RDONLY | O_DIRECTORY);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

/* The fingerprint goes first, so that a kill leaves no file that seems to match one. */
static void empty_staging(void) {
    remove_file(staged_path(FINGERPRINT_NAME));
    const List names = list_folder(destination.staging);
    FOR_EACH (const char, name, names) {
        if (!equal(name, PUBLISHING_NAME))
            remove_file(staged_path(name));
    }
}

static void clean_up(void) {
    unlink(staged_path(WRITING_NAME));
    if (is_staged(0) || exists(staged_path(PUBLISHING_NAME))) {
        note("the finished files are in %s; to go on, run the command again with --resume",
             destination.staging);
        return;
    }
    unlink(staged_path(FINGERPRINT_NAME));
    rmdir(destination.staging);
    if (made_folder)
        rmdir(destination.folder);
}

/* FNV-1a. */
static uint64_t mix(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash;
}

/* The headers hold every choice that the options make, but for the scale rule. */
static char *fingerprint(const Plan *plan) {
    uint64_t hash = 0xcbf29ce484222325;
    FOR_EACH (const Shard, shard, plan->input->files.shards) {
        const struct stat *status = &shard->file.status;
        hash = mix(hash, &status->st_size, sizeof status->st_size);
        hash = mix(hash, &status->st_mtim, sizeof status->st_mtim);
        hash = mix(hash, &status->st_ctim, sizeof status->st_ctim);
    }
    FOR_EACH (const OutputShard, out, plan->shards)
        hash = mix(hash, out->header, out->shard.data_start);
    if (plan->config_text)
        hash = mix(hash, plan->config_text, strlen(plan->config_text));
    return text("mxcvt %s, from %s by %s, %016llx\n", mxcvt_version(), plan->input->layout->name,
                plan->target ? scale_rule_name(plan->target->scale_rule) : "",
                (unsigned long long)hash);
}

/* The lock lasts until the process ends, however it does. */
static void lock_staging(void) {
    const int descriptor = open(destination.staging, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (descriptor < 0)
        fail_on(destination.staging, "open");
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        fail("%s: another mxcvt is writing here", destination.staging);
}

void open_staging(const Plan *plan, const Destination *where) {
    destination = *where;
    made_folder = make_folder(destination.folder);
    make_folder(destination.staging);
    lock_staging();
    const char *path = staged_path(FINGERPRINT_NAME), *wanted = fingerprint(plan);
    const bool matches = exists(path) && equal(read_whole(path, 1000, &(size_t){0}), wanted);
    if (is_staged(0) && !plan->options->resume && !plan->options->force)
        fail(
            "%s: holds an unfinished run; add --resume to go on with it, or --force to start again",
            destination.staging);

    on_stop(clean_up);
    if (plan->options->resume && matches)
        return;
    if (plan->options->resume && is_staged(0))
        note("starting again, since the input or the options have changed");
    empty_staging();
    const File file = create_file(path, path);
    write_at(&file, wanted, strlen(wanted), 0);
    finish_file(&file);
}

File begin_staged(const char *name) {
    return create_file(staged_path(WRITING_NAME), join_path(destination.folder, name));
}

void end_staged(const File *file, size_t number) {
    finish_file(file);
    move_file(staged_path(WRITING_NAME), numbered_path(number));
}

void publish(const List *names) {
    stop_if_interrupted();
    /* One file needs no mark: it takes the old one's place in one step. */
    if (names->count + destination.replaced.count > 1) {
        const File mark = create_file(staged_path(PUBLISHING_NAME), destination.staging);
        finish_file(&mark);
    }
    FOR_EACH (const char, path, destination.replaced)
        remove_file(path);
    FOR_EACH (const char, name, destination.side.folders)
        make_folder(join_path(destination.folder, name));
    FOR_EACH (const char, name, *names) {
        if (name_index + 1 == names->count)
            sync_folder(destination.folder);
        move_file(numbered_path(name_index), join_path(destination.folder, name));
    }
    remove_file(staged_path(PUBLISHING_NAME));
    empty_staging();
    rmdir(destination.staging);
    sync_folder(destination.folder);
}
