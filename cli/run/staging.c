#include "staging.h"

#include <inttypes.h>

#include "fingerprint.h"
#include "support/message.h"

static Destination destination;
static bool made_folder;
static Handle unfinished = NO_HANDLE; /* on some systems, it would keep its folder there */

static char *staged_path(const char *name) { return join_path(destination.staging, name); }
static char *numbered_path(size_t number) { return staged_path(text("%zu", number)); }

static char *stamp_path(size_t number) { return staged_path(text("%zu" STAMP_SUFFIX, number)); }
static bool holds_files(void) { return exists(numbered_path(0)); }

static bool holds_text(const char *path, const char *line) {
    if (!exists(path))
        return false;
    const File file = open_file(path);
    return equal(read_whole(&file, 1000), line);
}

static File begin_file(const char *path, const char *shown_as) {
    const File file = create_file(path, shown_as);
    unfinished = file.handle;
    return file;
}

static void end_file(const File *file) {
    finish_file(file);
    unfinished = NO_HANDLE;
}

static void save_text(const char *path, const char *line) {
    const File file = begin_file(path, path);
    write_at(&file, line, strlen(line), 0);
    end_file(&file);
}

/* Renaming the file leaves this alone, and any write changes it. */
static char *stamp_of(const char *path) {
    const Status status = status_of(path);
    return text("%" PRIu64 " bytes at %" PRIu64 "\n", status.size, status.written);
}

bool is_staged(size_t number) {
    return holds_text(stamp_path(number), stamp_of(numbered_path(number)));
}

static void remove_file(const char *path) {
    if (!delete_file(path))
        fail_on(path, "remove");
}

static bool make_folder(const char *path) {
    if (create_folder(path))
        return true;
    const char *reason = text("%s", system_error());
    if (!is_folder(path))
        fail("%s: cannot create: %s", path, reason);
    return false;
}

static void move_file(const char *from, const char *to) {
    if (!rename_file(from, to))
        fail_on(to, "create");
}

/* The fingerprint goes first, so that a kill leaves no file that seems to match one. */
static void empty_staging(void) {
    remove_file(staged_path(FINGERPRINT_NAME));
    FOR_EACH (const char, name, list_folder(destination.staging)) {
        if (!equal(name, PUBLISHING_NAME))
            remove_file(staged_path(name));
    }
}

static void clean_up(void) {
    if (unfinished != NO_HANDLE)
        close_handle(unfinished);
    delete_file(staged_path(WRITING_NAME));
    if (holds_files() || exists(staged_path(PUBLISHING_NAME))) {
        note("the finished files are in %s; to go on, run the command again with --resume",
             destination.staging);
        return;
    }
    delete_file(stamp_path(0));
    delete_file(staged_path(FINGERPRINT_NAME));
    delete_folder(destination.staging);
    if (made_folder)
        delete_folder(destination.folder);
}

static void lock_staging(void) {
    Status locked;
    const Lock lock = lock_folder(destination.staging, &locked);
    if (lock == CANNOT_OPEN)
        fail_on(destination.staging, "open");
    /* The run that held it may have removed the folder since it was opened. */
    if (lock == LOCKED_BY_ANOTHER || !same_file(locked, status_of(destination.staging)))
        fail("%s: another mxcvt is writing here", destination.staging);
}

void open_staging(const Destination *where) {
    const Plan *plan = where->plan;
    destination = *where;
    made_folder = make_folder(destination.folder);
    make_folder(destination.staging);
    lock_staging();
    const char *path = staged_path(FINGERPRINT_NAME), *wanted = fingerprint(plan);
    const bool matches = holds_text(path, wanted);
    if (holds_files() && !plan->options->resume && !plan->options->force)
        fail(
            "%s: holds an unfinished run; add --resume to go on with it, or --force to start again",
            destination.staging);

    on_stop(clean_up);
    check_destination(where); /* another run may have finished before the lock was ours */
    if (plan->options->resume && matches)
        return;
    if (plan->options->resume && holds_files())
        note("starting again, since the input or the options have changed");
    empty_staging();
    save_text(path, wanted);
}

File begin_staged(const char *name) {
    return begin_file(staged_path(WRITING_NAME), join_path(destination.folder, name));
}

void end_staged(const File *file, size_t number) {
    end_file(file);
    save_text(stamp_path(number), stamp_of(staged_path(WRITING_NAME)));
    move_file(staged_path(WRITING_NAME), numbered_path(number));
}

void publish(Texts names) {
    stop_if_interrupted();
    Texts replaced = check_destination(&destination);
    /* One file needs no mark: it takes the old one's place in one step. */
    if (arrlenu(names) + arrlenu(replaced) > 1)
        save_text(staged_path(PUBLISHING_NAME), "");
    FOR_EACH (const char, name, destination.side.folders)
        make_folder(join_path(destination.folder, name));
    FOR_EACH (const char, path, replaced)
        remove_file(path);
    FOR_EACH (const char, name, names) {
        if (name_index + 1 == arrlenu(names))
            flush_folder(destination.folder);
        move_file(numbered_path(name_index), join_path(destination.folder, name));
    }
    remove_file(staged_path(PUBLISHING_NAME));
    empty_staging();
    delete_folder(destination.staging);
    flush_folder(destination.folder);
}
