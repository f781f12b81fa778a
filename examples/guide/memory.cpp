// An arena and a read-only tensor, for docs/memory.md.
#include <keyway/cpu_allocator.h>
#include <keyway/keyway.h>
#include <keyway/ops.h>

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
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
