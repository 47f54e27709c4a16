/* Opening a file of statistics, of any kind. */
#include "statistics.h"

#include <math.h>

#include "containers/gguf.h"
#include "containers/imatrix_dat.h"
#include "containers/safetensors.h"
#include "support/message.h"

enum { PIECE = 1 << 14 };

static void check_finite(const Stored *tensor) {
    const size_t count = shape_elements(&tensor->shape), size = tensor->dtype->bits / 8;
    for (size_t done = 0; done < count; done += PIECE) {
        float values[PIECE], amax;
        read_stored(tensor, values, MIN(count - done, PIECE) * size, done * size);
        check(mxcvt_amax(&amax, values, tensor->dtype->type, MIN(count - done, PIECE), NULL),
              tensor->name);
        if (!isfinite(amax))
            fail("%s: %s holds NaN or Inf; collect the statistics again, in a wider dtype",
                 tensor->shard->file.path, tensor->name);
    }
}

const Statistics *open_statistics(const char *path, const Model *model, Weights weights) {
    if (is_folder(path))
        fail("%s: is a folder; --calibration takes the file that mxcvt calibrate writes", path);
    const bool is_gguf = is_gguf_file(path), is_dat = !is_gguf && is_imatrix_dat(path);
    if (!is_gguf && !is_dat && !is_safetensors_file(path))
        fail("%s: holds no statistics; to collect them from text, run mxcvt calibrate "
             "MODEL STATS --text FILE, and give --calibration that STATS",
             path);
    Shard *shard = (is_gguf ? read_gguf : is_dat ? read_imatrix_dat : read_safetensors)(path);
    const char *twice = sort_by_name(shard->tensors);
    if (twice)
        fail("%s: holds %s twice; the file is damaged", path, twice);
    const Statistics *statistics = is_gguf || is_dat ? read_imatrix(shard, model, weights)
                                                     : read_collected(shard, model, weights);
    FOR_EACH (const Stored, tensor, shard->tensors) {
        if (is_wide(tensor->dtype->type))
            check_finite(tensor);
    }
    return statistics;
}
