// A PyTorch CPU extension that links libmxcvt. run.py builds it.
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <mxcvt.h>
#include <torch/library.h>

namespace {

void check(mxcvt_status status) { TORCH_CHECK(status == MXCVT_OK, mxcvt_status_text(status)); }

// Lends torch's threads to the library, which then starts none of its own.
void parallel_for(void * /*context*/, size_t count, mxcvt_task *task, void *argument) {
    at::parallel_for(0, int64_t(count), 1,
                     [=](int64_t begin, int64_t end) { task(argument, begin, end); });
}

const mxcvt_pool torch_pool = {parallel_for, nullptr, {}};

// Returns a bf16 matrix's packed codes and E8M0 scales.
std::tuple<at::Tensor, at::Tensor> to_mxfp4(const at::Tensor &input) {
    TORCH_CHECK(input.dim() == 2 && input.scalar_type() == at::kBFloat16, "expected a bf16 matrix");
    const at::Tensor x = input.contiguous();

    mxcvt_format format;
    mxcvt_tensor q;
    check(mxcvt_format_from_name(&format, "mxfp4"));
    check(mxcvt_tensor_init(&q, &format, x.size(0), x.size(1)));
    const at::Tensor data = at::empty({x.size(0), int64_t(q.row_bytes)}, at::kByte);
    const at::Tensor scales = at::empty({x.size(0), int64_t(q.scale_cols)}, at::kByte);
    q.data = data.data_ptr();
    q.scales = scales.data_ptr();

    mxcvt_options options = {};
    options.pool = &torch_pool;
    check(mxcvt_quantize(&q, x.const_data_ptr(), MXCVT_BF16, &options));
    return {data, scales};
}

} // namespace

TORCH_LIBRARY(example, library) {
    library.def("to_mxfp4(Tensor x) -> (Tensor, Tensor)");
    library.impl("to_mxfp4", c10::DispatchKey::CPU, to_mxfp4);
}
