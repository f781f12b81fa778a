// An extension of PyTorch's that uses only what its oldest stable ABI had. Macros make several kinds of it.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

using torch::stable::Tensor;
namespace words = torch::stable::detail;

#ifdef KEYWAY_USES_CPP_ABI
namespace c10 {
int64_t get_thread_num();
}
int64_t thread_number() { return c10::get_thread_num(); }
#endif
#ifdef KEYWAY_USES_MORE
void check(AtenTensorHandle tensor) { aoti_torch_check_inf_and_nan("tensor", tensor); }
#endif

inline int64_t shared_count = 0;

namespace {

void transposed_copy(StableIValue* stack, uint64_t /*argument_count*/, uint64_t /*result_count*/) {
  const auto x = words::to<Tensor>(stack[0]);
  const auto fill = words::to<std::optional<double>>(stack[1]);
  Tensor result = torch::stable::clone(torch::stable::transpose(x, 0, 1));
  stack[0] = words::from(fill ? torch::stable::fill_(result, *fill) : result);
}

}  // namespace

#ifdef KEYWAY_IS_PART
int64_t count_in_part() { return ++shared_count; }

STABLE_TORCH_LIBRARY(part, library) { library.def("transposed_copy(Tensor x, float? fill=None) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(part, CPU, library) { library.impl("transposed_copy", transposed_copy); }
#else
STABLE_TORCH_LIBRARY(small, library) {
  library.def("first() -> ()");
  library.def("transposed_copy(Tensor x, float? fill=None) -> Tensor");
}
STABLE_TORCH_LIBRARY_IMPL(small, CPU, library) { library.impl("transposed_copy", transposed_copy); }
#endif
