// PyTorch's matrix products for the OpenCL backend, by CLBlast. Load the plugin "opencl" before this one.
#include <clblast.h>
#include <keyway/device_runtime.h>
#include <keyway/keyway.h>
#include <keyway/ops.h>
#include <keyway/shapes.h>
#include <keyway/streams.h>

#include <algorithm>

namespace kw = keyway;

namespace {

// A matrix, or a batch of them, as BLAS takes it: either its rows or its columns must be contiguous.
struct Matrix {
  explicit Matrix(const kw::Tensor& given) {
    const bool by_columns = given.stride(-2) == 1 && given.stride(-1) >= given.size(-2);
    const bool by_rows = given.stride(-1) == 1 && given.stride(-2) >= given.size(-1);
    tensor = by_rows || by_columns ? given : kw::contiguous(given);
    transpose = by_columns ? clblast::Transpose::kYes : clblast::Transpose::kNo;
    // The stride of a dimension of one element may be anything.
    pitch = static_cast<size_t>(by_columns ? tensor.stride(-1) : std::max(tensor.stride(-2), tensor.size(-1)));
    batch_stride = static_cast<size_t>(tensor.dim() == 3 ? tensor.stride(0) : 0);
    buffer = static_cast<cl_mem>(kw::place_of(tensor).handle);
    offset = kw::place_of(tensor).offset / sizeof(float);
  }

  kw::Tensor tensor;
  clblast::Transpose transpose;
  cl_mem buffer;
  size_t offset, pitch, batch_stride;
};

// Sets `out` to `alpha * left @ right + beta * out`. All three are matrices, or batches of them.
void multiply(const kw::Tensor& left, const kw::Tensor& right, float alpha, float beta, const kw::Tensor& out) {
  if (left.dim() != out.dim() || right.dim() != out.dim() || left.size(-1) != right.size(-2) ||
      (out.dim() == 3 && left.size(0) != right.size(0)))
    kw::fail(kw::ErrorCode::ShapeMismatch, "It cannot multiply ", kw::describe(left), " by ", kw::describe(right), ".");
  const Matrix a(left);
  const Matrix b(right);
  const auto m = static_cast<size_t>(out.size(-2));
  const auto n = static_cast<size_t>(out.size(-1));
  const auto k = static_cast<size_t>(left.size(-1));
  auto* const c = static_cast<cl_mem>(kw::place_of(out).handle);
  auto* queue = static_cast<cl_command_queue>(kw::current_stream(out.device()).handle());
  const clblast::StatusCode status =
      clblast::GemmStridedBatched(clblast::Layout::kRowMajor, a.transpose, b.transpose, m, n, k, alpha, a.buffer,
                                  a.offset, a.pitch, a.batch_stride, b.buffer, b.offset, b.pitch, b.batch_stride, beta,
                                  c, 0, n, m * n, static_cast<size_t>(out.numel()) / (m * n), &queue);
  if (status != clblast::StatusCode::kSuccess)
    kw::fail(kw::ErrorCode::Backend, "CLBlast failed with status ", static_cast<int>(status), ".");
}

kw::Tensor mm(const kw::Tensor& self, const kw::Tensor& mat2) {
  kw::Tensor out = kw::empty({self.size(0), mat2.size(1)}, self.options());
  multiply(self, mat2, 1, 0, out);
  return out;
}

kw::Tensor bmm(const kw::Tensor& self, const kw::Tensor& mat2) {
  kw::Tensor out = kw::empty({self.size(0), self.size(1), mat2.size(2)}, self.options());
  multiply(self, mat2, 1, 0, out);
  return out;
}

kw::Tensor addmm(const kw::Tensor& self, const kw::Tensor& mat1, const kw::Tensor& mat2, kw::Scalar beta,
                 kw::Scalar alpha) {
  kw::Tensor out = kw::empty({mat1.size(0), mat2.size(1)}, self.options());
  kw::copy_(out, self);
  multiply(mat1, mat2, alpha.to<float>(), beta.to<float>(), out);
  return out;
}

// The kernels' condition. Any other call falls back to the CPU.
bool is_float32_with_elements(kw::Args args) {
  return std::ranges::all_of(args, [](const kw::IValue& value) {
    if (!value.is_tensor()) return true;
    const auto& tensor = value.to<kw::Tensor>();
    return tensor.dtype() == kw::DType::Float32 && tensor.numel() != 0 && !tensor.device().is_cpu();
  });
}

}  // namespace

KEYWAY_PLUGIN(opencl_matmul, lib) {
  const kw::TensorTypeId opencl = kw::Device("opencl").type();
  lib.impl("aten::mm", opencl, mm, {.when = is_float32_with_elements});
  lib.impl("aten::bmm", opencl, bmm, {.when = is_float32_with_elements});
  lib.impl("aten::addmm", opencl, addmm, {.when = is_float32_with_elements});
}
