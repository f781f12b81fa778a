// An extension of PyTorch's with every type that the stable ABI carries. It is linked to small_extension.cpp.
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/device.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <array>

namespace stable = torch::stable;
using stable::Tensor;
using std::optional;
using std::vector;
using torch::headeronly::Layout;
using torch::headeronly::MemoryFormat;
using torch::headeronly::ScalarType;

inline int64_t shared_count = 0;
int64_t count_in_part();

namespace {

template <class... T>
std::tuple<T...> echo(T... values) {
  return {std::move(values)...};
}

int64_t live_blobs = 0;

Tensor blob(int64_t size) {
  ++live_blobs;
  return stable::from_blob(new float[size](), {size}, {1}, stable::Device("cpu"), ScalarType::Float, [](void* data) {
    --live_blobs;
    delete[] static_cast<float*>(data);
  });
}

int64_t count_blobs() { return live_blobs; }

int64_t count_twice() { return count_in_part(), ++shared_count; }

// Writes each element's index, and fails at `bad`.
Tensor number_(Tensor x, int64_t bad) {  // NOLINT(performance-unnecessary-value-param): as extensions are written
  auto* data = x.mutable_data_ptr<float>();
  stable::parallel_for(0, x.numel(), 1, [&](int64_t begin, int64_t end) {
    STD_TORCH_CHECK(bad < begin || bad >= end, "element ", bad, " is bad");
    for (int64_t i = begin; i < end; ++i) data[i] = static_cast<float>(i);
  });
  return x;
}

Tensor fail_by(const Tensor& x, const vector<Tensor>& /*more*/, const std::string& how) {
  if (how == "select") return stable::select(x, 7, 0);
  if (how == "pad") return stable::pad(x, {1, 2}, "constant", 0.5);
  if (how == "missing") {
    std::array<StableIValue, 1> stack{};
    TORCH_ERROR_CODE_CHECK(torch_call_dispatcher("aten::_nnpack_available", "", stack.data(), TORCH_ABI_VERSION));
  }
  STD_TORCH_CHECK(false, "it was told to ", how);
}

double first(const Tensor& x) { return *x.const_data_ptr<float>(); }

std::tuple<int64_t, Tensor> stream_and_result(const Tensor& x) {
  const stable::accelerator::DeviceGuard guard(x.get_device_index());
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(x.get_device_index(), &stream));
  return {reinterpret_cast<intptr_t>(stream), stable::new_zeros(x, {2})};
}

}  // namespace

STABLE_TORCH_LIBRARY(ext, library) {
  library.def("plain(int a, SymInt b, float c, bool d, str e) -> (int, int, float, bool, str)");
  library.def("kinds(ScalarType a, Layout b, MemoryFormat c, Device d) -> (ScalarType, Layout, MemoryFormat, Device)");
  library.def("lists(Tensor[] a, int[] b, float[] c, str[] d) -> (Tensor[], int[], float[], str[])");
  library.def("maybe(Tensor? a, int? b, str? c, int[]? d, Tensor?[] e) -> (Tensor?, int?, str?, int[]?, Tensor?[])");
  library.def("blob(int size) -> Tensor");
  library.def("count_blobs() -> int");
  library.def("count_twice() -> int");
  library.def("number_(Tensor(a!) x, int bad=-1) -> Tensor(a!)");
  library.def("fail_by(Tensor x, Tensor[] more, str how) -> Tensor");
  library.def("first(Tensor x) -> float");
  library.def("first.scaled(Tensor x, Scalar by) -> float");
  library.def("stream_and_result(Tensor x) -> (int, Tensor)");
}

STABLE_TORCH_LIBRARY_IMPL(ext, CompositeExplicitAutograd, library) {
  library.impl("plain", TORCH_BOX((&echo<int64_t, int64_t, double, bool, std::string>)));
  library.impl("kinds", TORCH_BOX((&echo<ScalarType, Layout, MemoryFormat, stable::Device>)));
  library.impl("lists", TORCH_BOX((&echo<vector<Tensor>, vector<int64_t>, vector<double>, vector<std::string>>)));
  library.impl("maybe", TORCH_BOX((&echo<optional<Tensor>, optional<int64_t>, optional<std::string>,
                                         optional<vector<int64_t>>, vector<optional<Tensor>>>)));
  library.impl("blob", TORCH_BOX(&blob));
  library.impl("count_blobs", TORCH_BOX(&count_blobs));
  library.impl("count_twice", TORCH_BOX(&count_twice));
  library.impl("first", TORCH_BOX(&first));
  library.impl("first.scaled", TORCH_BOX(&first));
}

STABLE_TORCH_LIBRARY_IMPL(ext, CPU, library) {
  library.impl("number_", TORCH_BOX(&number_));
  library.impl("ext::fail_by", TORCH_BOX(&fail_by));
}

STABLE_TORCH_LIBRARY_IMPL(ext, CUDA, library) { library.impl("stream_and_result", TORCH_BOX(&stream_and_result)); }
STABLE_TORCH_LIBRARY_IMPL(ext, AutocastCPU, library) { library.impl("first", TORCH_BOX(&count_blobs)); }
