#include "write.h"

#include "read_ahead.h"
#include "staging.h"
#include "steps.h"
#include "support/message.h"
#include "support/progress.h"

/* Better to hear of it now than after an hour. */
static void check_space(const char *folder, uint64_t needed) {
    const uint64_t available = free_space(folder);
    if (available < needed)
        fail("%s: needs %s more, but the disk has %s free", folder, in_bytes((double)needed).text,
             in_bytes((double)available).text);
}

/* So that a run that is bound to fail ends early. After every shard, it would take time in the
 * square of their number. */
static void check_inputs_now_and_then(const Destination *destination) {
    static double last;
    if (seconds_now() - last < 1)
        return;
    check_inputs(destination);
    last = seconds_now();
}

static void write_shard(const Destination *destination, PlannedShard *out) {
    out->shard.file = begin_staged(out->shard.name);
    if (out->shard.gguf) /* which ends in padding */
        write_at(&out->shard.file, "", 1, shard_size(&out->shard) - 1);
    run_steps(out, destination->plan->options->threads);
    check_inputs_now_and_then(destination);
    /* Last, so that no loader can open what a kill leaves. */
    write_at(&out->shard.file, out->header, out->shard.data_start, 0);
    end_staged(&out->shard.file, out->shard.number);
}

static void copy_side_file(Texts *names, const Destination *destination, const char *name) {
    const bool is_renamed = destination->side.unread_card && equal(name, UNREAD_CARD_NAME);
    const File from = open_file(join_path(destination->plan->input->files.path,
                                          is_renamed ? destination->side.unread_card : name)),
               to = begin_staged(name);
    char buffer[1 << 16];
    const size_t size = (size_t)from.status.size;
    for (size_t done = 0; done < size; done += sizeof buffer) {
        stop_if_interrupted();
        read_at(&from, buffer, MIN(size - done, sizeof buffer), done);
        write_at(&to, buffer, MIN(size - done, sizeof buffer), done);
    }
    close_handle(from.handle);
    end_staged(&to, arrlenu(*names));
    append(names, name);
}

static void write_text(Texts *names, const char *name, const char *content) {
    const File file = begin_staged(name);
    write_at(&file, content, strlen(content), 0);
    end_staged(&file, arrlenu(*names));
    append(names, name);
}

double write_output(const Destination *destination) {
    const Plan *plan = destination->plan;
    catch_interrupts();
    open_staging(destination);
    Texts names = NULL;
    Steps steps = NULL;
    double to_read = 0;
    uint64_t to_write = destination->side_bytes;
    size_t kept = 0;
    FOR_EACH (const PlannedShard, out, plan->shards) {
        append(&names, out->shard.name);
        if (is_staged(out_index)) {
            kept++;
            continue;
        }
        to_write += shard_size(&out->shard);
        FOR_EACH (Step, step, out->steps) {
            to_read += step_bytes(step);
            append(&steps, step);
        }
    }
    if (kept > 0)
        note("resuming with %zu of %zu shards finished", kept, arrlenu(plan->shards));
    check_space(destination->folder, to_write);

    begin_progress(to_read, plan->options->progress);
    begin_reading_ahead(steps);
    FOR_EACH (PlannedShard, out, plan->shards) {
        if (!is_staged(out_index))
            write_shard(destination, out);
    }
    end_progress();
    end_reading_ahead();
    FOR_EACH (const char, name, destination->side.files) {
        const TextFile *rewritten = find_named(destination->side.texts, name, "");
        if (rewritten)
            write_text(&names, name, rewritten->content);
        else
            copy_side_file(&names, destination, name);
    }
    FOR_EACH (const TextFile, file, plan->texts)
        write_text(&names, file->name, file->content);
    check_inputs(destination);
    publish(names);
    return to_read;
}
