#include "fingerprint.h"

/* FNV-1a. */
static void mix(uint64_t *hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        *hash = (*hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
}

static void mix_text(uint64_t *hash, const char *string) { mix(hash, string, strlen(string) + 1); }

/* One `touch` gives two files the same times, and an image of a disk has the same numbers for its
 * files as the next one. So their bytes count too, at places spread evenly through each. */
static void mix_file(uint64_t *hash, const File *input) {
    enum { SAMPLES = 64, SAMPLE = 256 };
    const Status *status = &input->status;
    mix(hash, status->number, sizeof status->number);
    mix(hash, &status->size, sizeof status->size);
    mix(hash, &status->written, sizeof status->written);
    mix(hash, &status->changed, sizeof status->changed);
    const File file = open_file(input->path);
    const uint64_t stride = MAX(file.status.size / SAMPLES, SAMPLE);
    for (uint64_t at = 0; at < file.status.size; at += stride) {
        char sample[SAMPLE];
        const size_t size = (size_t)MIN(file.status.size - at, SAMPLE);
        read_at(&file, sample, size, at);
        mix(hash, sample, size);
    }
    close_handle(file.handle);
}

/* It looks at no option: whatever one changes shows in a header, a marker or a step. */
char *fingerprint(const Plan *plan) {
    uint64_t hash = 0xcbf29ce484222325;
    FOR_EACH (const File, input, plan->inputs)
        mix_file(&hash, input);
    FOR_EACH (const PlannedShard, out, plan->shards) {
        mix(&hash, out->header, out->shard.data_start);
        FOR_EACH (const Stored, tensor, out->shard.tensors)
            mix(&hash, tensor->content, tensor->content ? tensor->size : 0);
        FOR_EACH (const Step, step, out->steps) {
            mix(&hash, &step->method, sizeof step->method);
            mix_text(&hash, step->entry.out.scheme ? step->entry.out.scheme->format : "");
            mix_text(&hash, step->next_fused->entry.name);
        }
    }
    return text("mxcvt %s, from %s, %016llx\n", mxcvt_version(), plan->input->layout->name,
                (unsigned long long)hash);
}
