// An arena, a read-only tensor and weights that are not aligned, for docs/memory.md.
#include <keyway/cpu_allocator.h>
#include <keyway/keyway.h>
#include <keyway/ops.h>
#include <keyway/shapes.h>

#include <cstring>
#include <iostream>

namespace kw = keyway;

namespace {

class Arena final : public kw::CpuAllocator {
 public:
  kw::Memory allocate(size_t bytes) override {
    if (bytes > sizeof block_ - used_) return {};  // out of memory
    return {.data = block_ + std::exchange(used_, used_ + ((bytes + 63) / 64 * 64))};
  }
  size_t used() const { return used_; }

 private:
  alignas(64) std::byte block_[4096]{};
  size_t used_ = 0;
};

kw::Tensor weights_at(void* start, int64_t byte_count, kw::DType dtype, kw::ListRef<int64_t> sizes) {
  const kw::Tensor bytes =
      kw::Tensor::wrap_read_only({.data = start}, {.sizes = {byte_count}, .strides = {1}}, kw::DType::UInt8);
  const bool is_aligned = reinterpret_cast<intptr_t>(start) % kw::element_size(dtype) == 0;
  return kw::view(kw::view(is_aligned ? bytes : kw::clone(bytes), dtype), sizes);
}

}  // namespace

int main() try {
  for (const kw::Error& failure : kw::load_default_plugins()) std::cerr << failure.what() << '\n';
  static constexpr float kWeights[] = {1, 2, 3};
  const kw::Tensor weights = kw::Tensor::wrap_read_only({.data = const_cast<float*>(kWeights)},
                                                        {.sizes = {3}, .strides = {1}}, kw::DType::Float32);
  Arena arena;
  {
    const kw::CpuAllocatorGuard guard(&arena);
    std::cout << kw::square(weights) << '\n';
  }
  std::cout << arena.used() << " bytes\n";

  alignas(float) std::byte file[1 + sizeof kWeights];
  for (const int offset : {0, 1}) {
    std::memcpy(file + offset, kWeights, sizeof kWeights);
    std::cout << kw::equal(weights_at(file + offset, sizeof kWeights, kw::DType::Float32, {3}), weights);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
