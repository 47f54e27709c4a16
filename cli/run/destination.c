#include "destination.h"

#include <stdlib.h>
#include <unistd.h>

#include "support/message.h"

static bool is_within(const char *path, const char *folder) {
    struct stat outer, status, previous = {0};
    if (stat(folder, &outer) != 0)
        return false;
    for (; stat(path, &status) == 0 && !same_file(&status, &previous);
         path = join_path(path, "..")) {
        if (same_file(&status, &outer))
            return true;
        previous = status;
    }
    return false;
}

/* A list of struct stat, for every file that is read. Opening each also shows that it can be. */
static List identify_inputs(const Files *input, const SideFiles *side) {
    List inputs = {0}, names = {0};
    FOR_EACH (const Shard, shard, input->shards)
        append(&inputs, &shard->file.status);
    FOR_EACH (const char, name, side->files)
        append(&names, name);
    if (input->config)
        append(&names, CONFIG_NAME);
    if (input->index_name)
        append(&names, input->index_name);
    FOR_EACH (const char, name, names) {
        const File file = open_file(join_path(input->path, name));
        append(&inputs, memcpy(allocate(sizeof file.status), &file.status, sizeof file.status));
        close(file.descriptor);
    }
    return inputs;
}

static void check_replaceable(const char *path, const List *inputs) {
    struct stat status;
    if (stat(path, &status) != 0)
        return;
    FOR_EACH (const struct stat, input, *inputs) {
        if (same_file(&status, input))
            fail("%s: is the input, or a link to it; choose another OUT", path);
    }
    if (!S_ISREG(status.st_mode))
        fail("%s: exists and is not a regular file; choose another OUT", path);
}

/* Returns whether OUT holds anything. */
static bool survey_folder(Destination *d, const Plan *plan, const List *inputs) {
    if (is_within(exists(d->folder) ? d->folder : parent_of(d->folder), plan->input->files.path))
        fail("%s: is the input folder, or inside it; choose another OUT", d->folder);
    if (!exists(d->folder))
        return false;
    if (!is_folder(d->folder))
        fail("%s: exists and is not a folder; choose another OUT", d->folder);

    bool occupied = false;
    const List names = list_folder(d->folder);
    if (exists(join_path(d->folder, CONFIG_NAME)))
        append(&d->replaced, join_path(d->folder, CONFIG_NAME));
    FOR_EACH (const char, name, names) {
        occupied |= !equal(name, STAGING_NAME) && !equal(name, "lost+found");
        if (is_checkpoint_file(name) && !equal(name, CONFIG_NAME))
            append(&d->replaced, join_path(d->folder, name));
    }
    FOR_EACH (const char, path, d->replaced)
        check_replaceable(path, inputs);
    FOR_EACH (const char, name, d->side.files)
        check_replaceable(join_path(d->folder, name), inputs);
    FOR_EACH (const char, name, d->side.folders) {
        const char *path = join_path(d->folder, name);
        if (exists(path) && (!is_folder(path) || is_within(path, plan->input->files.path)))
            fail("%s: is in the way of a folder of that name; choose another OUT", path);
    }
    return occupied;
}

Destination check_destination(const Plan *plan) {
    const Options *options = plan->options;
    const char *out = options->paths[1];
    Destination d = {.folder = parent_of(out), .staging = text("%s.%s", out, STAGING_NAME)};
    if (!is_folder(d.folder))
        fail("%s: no such folder; create it first", d.folder);
    if (plan->to_folder)
        d = (Destination){.folder = out,
                          .staging = join_path(out, STAGING_NAME),
                          .side = find_side_files(&plan->input->files)};

    const List inputs = identify_inputs(&plan->input->files, &d.side);
    if (!plan->to_folder)
        check_replaceable(out, &inputs);
    const bool occupied = plan->to_folder ? survey_folder(&d, plan, &inputs) : exists(out);
    /* What a run left while it moved its files into place is that run's own. */
    const bool half_published = options->resume && exists(join_path(d.staging, PUBLISHING_NAME));
    if (occupied && !options->force && !half_published)
        fail("%s: %s; add --force to replace it", out, plan->to_folder ? "is not empty" : "exists");
    return d;
}
