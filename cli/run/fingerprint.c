#include "fingerprint.h"

/* FNV-1a. */
static void mix(uint64_t *hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        *hash = (*hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
}

static void mix_text(uint64_t *hash, const char *string) { mix(hash, string, strlen(string) + 1); }

/* It looks at no option: whatever one changes shows in a header, a marker or a step. */
char *fingerprint(const Plan *plan) {
    uint64_t hash = 0xcbf29ce484222325;
    FOR_EACH (const File, input, plan->inputs) {
        mix(&hash, &input->status.size, sizeof input->status.size);
        mix(&hash, &input->status.written, sizeof input->status.written);
        mix(&hash, &input->status.changed, sizeof input->status.changed);
    }
    FOR_EACH (const OutputShard, out, plan->shards) {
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
