#include "destination.h"

#include "rewrite.h"
#include "support/message.h"

Destination find_destination(const Plan *plan) {
    const Files *files = &plan->input->files;
    const char *out = plan->options->paths[1];
    Destination d = {plan, parent_of(out), .staging = text("%s.%s", out, STAGING_NAME)};
    if (!is_folder(d.folder))
        fail("%s: no such folder; create it first", d.folder);
    if (plan->to_folder)
        d = (Destination){plan, out, join_path(out, STAGING_NAME), .side = find_side_files(files)};

    FOR_EACH (const File, file, plan->inputs)
        append(&d.inputs, file);
    /* Opening each also shows that it can be. */
    FOR_EACH (const char, name, d.side.files) {
        const File file = open_file(join_path(files->path, name));
        append(&d.inputs, COPY_OF(&file));
        d.side_bytes += file.status.size;
        close_handle(file.handle);
    }
    FOR_EACH (const PlannedShard, shard, plan->options->max_shard_size ? plan->shards : NULL) {
        if (has_text(d.side.files, shard->shard.name))
            fail("%s: has the name that a new shard would get; move it away",
                 join_path(files->path, shard->shard.name));
    }
    if (plan->to_folder)
        rewrite_side_files(plan, &d.side);
    return d;
}

void check_inputs(const Destination *destination) {
    FOR_EACH (const File, file, destination->inputs) {
        if (has_changed(file))
            fail("%s: changed during the run; start again once it is saved", file->path);
    }
}

static bool is_within(const char *path, const char *folder) {
    const Status outer = status_of(folder);
    for (Status status, previous = {0};
         (status = status_of(path)).kind != NO_FILE && !same_file(status, previous);
         previous = status, path = folder_above(path)) {
        if (same_file(status, outer))
            return true;
    }
    return false;
}

static void check_replaceable(const Destination *d, const char *path) {
    const Status status = status_of(path);
    FOR_EACH (const File, input, d->inputs) {
        if (same_file(status, input->status))
            fail("%s: is the input, or a link to it; choose another OUT", path);
    }
    if (status.kind != NO_FILE && status.kind != REGULAR_FILE)
        fail("%s: exists and is not a regular file; choose another OUT", path);
}

static void check_writable(const Destination *d, const char *folder) {
    if (!d->plan->options->dry_run && !can_write_in(folder))
        fail_on(folder, "write");
}

/* Files will be renamed into it after the older checkpoint is gone, when it is too late to fail. */
static void check_subfolder(const Destination *d, const char *path) {
    const Status status = status_of(path);
    if (status.kind != FOLDER || status.volume != status_of(d->folder).volume ||
        is_within(path, d->plan->input->files.path))
        fail("%s: is in the way of a folder of that name; choose another OUT", path);
    check_writable(d, path);
}

/* Returns whether OUT holds anything. */
static bool survey_folder(const Destination *d, Texts *replaced) {
    if (!is_folder(d->folder))
        fail("%s: exists and is not a folder; choose another OUT", d->folder);
    bool occupied = false;
    Texts names = list_folder(d->folder);
    if (exists(join_path(d->folder, CONFIG_NAME)))
        append(replaced, join_path(d->folder, CONFIG_NAME));
    FOR_EACH (const char, name, names) {
        occupied |= !equal(name, STAGING_NAME) && !equal(name, "lost+found");
        if (is_checkpoint_file(name) && !equal(name, CONFIG_NAME))
            append(replaced, join_path(d->folder, name));
    }
    FOR_EACH (const char, path, *replaced)
        check_replaceable(d, path);
    FOR_EACH (const char, name, d->side.files)
        check_replaceable(d, join_path(d->folder, name));
    FOR_EACH (const char, name, d->side.folders) {
        if (exists(join_path(d->folder, name)))
            check_subfolder(d, join_path(d->folder, name));
    }
    return occupied;
}

/* Returns whether any is there. One file takes the old one's place in one step, but old splits must
 * not mix with new ones. */
static bool survey_files(const Destination *d, Texts *replaced) {
    const Plan *plan = d->plan;
    bool occupied = false;
    FOR_EACH (const PlannedShard, out, plan->shards) {
        const char *path = out_index == 0 ? plan->path : join_path(d->folder, out->shard.name);
        check_replaceable(d, path);
        occupied |= exists(path);
        if (exists(path) && arrlenu(plan->shards) > 1)
            append(replaced, path);
    }
    return occupied;
}

/* A run empties that folder, so it may hold only what a run leaves. */
static void check_staging(const Destination *d) {
    FOR_EACH (const char, name, is_folder(d->staging) ? list_folder(d->staging) : NULL) {
        const char *path = join_path(d->staging, name),
                   *number = without_suffix(name, STAMP_SUFFIX);
        if (!matches_any(name, FINGERPRINT_NAME " " WRITING_NAME " " PUBLISHING_NAME) &&
            number[strspn(number, "0123456789")])
            fail("%s: is where mxcvt keeps an unfinished output; move it, or choose another OUT",
                 path);
        check_replaceable(d, path);
    }
}

Texts check_destination(const Destination *d) {
    const Plan *plan = d->plan;
    const Options *options = plan->options;
    const char *out = options->paths[1],
               *nearest = exists(d->folder) ? d->folder : parent_of(d->folder);
    if (plan->input->files.is_folder && is_within(nearest, plan->input->files.path))
        fail("%s: is the input folder, or inside it; choose another OUT", out);
    if (plan->reference && plan->reference->files.is_folder &&
        is_within(nearest, plan->reference->files.path))
        fail("%s: is --like's folder, or inside it; choose another OUT", out);
    check_staging(d);

    Texts replaced = NULL;
    const bool occupied =
        plan->to_folder ? exists(out) && survey_folder(d, &replaced) : survey_files(d, &replaced);
    /* What a run left while it moved its files into place is that run's own. */
    const bool half_published = options->resume && exists(join_path(d->staging, PUBLISHING_NAME));
    if (occupied && !options->force && !half_published)
        fail("%s: %s; add --force to replace it", out, plan->to_folder ? "is not empty" : "exists");
    check_writable(d, nearest);
    return replaced;
}
