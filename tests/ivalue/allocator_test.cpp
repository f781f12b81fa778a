#include <keyway/cpu_allocator.h>
#include <keyway/shapes.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "support/test.h"

namespace {

struct Counting final : kw::CpuAllocator {
  struct Block {
    Counting* owner;
    Tensor backing;
  };

  // Its memory is itself a tensor's, which must not come back here.
  kw::Memory allocate(size_t bytes) override {
    if (bytes > most) return {};
    ++made;
    ++live;
    auto* block = new Block{this, kw::empty({static_cast<int64_t>(bytes) + 64}, DType::UInt8)};
    const auto release = [](void* context) {
      const std::unique_ptr<Block> freed(static_cast<Block*>(context));
      --freed->owner->live;
    };
    return {.data = block->backing.data<uint8_t>() + shift, .release = release, .context = block};
  }
  bool serves(const Tensor& tensor) const {
    const kw::Memory& memory = tensor.storage()->memory();
    return memory.release != nullptr && memory.release != &std::free &&
           static_cast<Block*>(memory.context)->owner == this;
  }

  std::atomic<int> made{0};
  std::atomic<int> live{0};
  size_t most = SIZE_MAX;
  int shift = 16;
};

}  // namespace

TEST_CASE("a guard's allocator serves every result on its own thread") {
  load_cpu();
  Counting outer;
  Counting inner;
  const Tensor x = counting({100});
  Tensor kept;
  {
    const kw::CpuAllocatorGuard guard(&outer);
    for (const Tensor& result : {kw::square(x), kw::sum_to_size(x, {}), kw::empty({1}, DType::Bool), kw::clone(x),
                                 kw::square_out(x, kw::empty({0})), kw::to(x, DType::Float8E5M2)})
      CHECK(outer.serves(result));
    {
      const kw::CpuAllocatorGuard nested(&inner);
      kept = kw::square(x);
      const kw::CpuAllocatorGuard own(nullptr);
      CHECK(!inner.serves(kw::square(x)));
    }
    CHECK(outer.serves(kw::square(x)));
    const int before = outer.made;
    std::thread([&] { kw::square(x); }).join();
    kw::empty({0});
    on("meta");
    CHECK(outer.made == before);
  }
  CHECK(!outer.serves(kw::square(x)));
  CHECK((outer.live == 0 && inner.live == 1 && values_of(kept)[9] == 81));
  kept = {};
  CHECK(inner.live == 0);
}

TEST_CASE("the process's allocator serves every thread that has no guard") {
  Counting process;
  Counting scoped;
  CHECK(kw::set_cpu_allocator(&process) == nullptr);
  Tensor elsewhere;
  std::thread([&] { elsewhere = on("cpu"); }).join();
  CHECK((process.serves(elsewhere) && process.serves(on("cpu"))));
  {
    const kw::CpuAllocatorGuard guard(&scoped);
    CHECK(scoped.serves(on("cpu")));
  }
  CHECK(kw::set_cpu_allocator(nullptr) == &process);
  CHECK(!process.serves(on("cpu")));
  elsewhere = {};
  CHECK(process.live == 0);
}

TEST_CASE("an allocator that is full or misaligned gives an error and loses nothing") {
  Counting allocator;
  const kw::CpuAllocatorGuard guard(&allocator);
  allocator.most = 100;
  const Tensor x = kw::tensor<float>({1, 2});
  KEYWAY_REFUSES(kw::resize_(x, {1000}), OutOfMemory, "4000 bytes");
  CHECK(values_of(x) == Doubles{1, 2});
  allocator.shift = 8;
  KEYWAY_REFUSES(kw::empty({2}), InvalidArgument, "aligned to 16");
  CHECK(allocator.live == 1);
}
