// Pinned memory, and copies that do not wait.
#include <keyway/device_info.h>
#include <keyway/pinned.h>
#include <keyway/shapes.h>

#include <cstring>

#include "devices/lazy_backend.h"

namespace {

int64_t live_pinned = 0;

// A released block is spoiled first, so that a copy which still needs it gives wrong values.
void with_pinned_memory(kw::DeviceRuntime& runtime) {
  using Block = std::vector<std::byte>;
  runtime.allocate_pinned = [](void* /*context*/, int /*device*/, size_t bytes) -> std::optional<kw::Buffer> {
    auto* block = new Block(bytes);
    ++live_pinned;
    const auto release = [](void* held) {
      const std::unique_ptr<Block> owned(static_cast<Block*>(held));
      std::ranges::fill(*owned, std::byte{0xff});
      --live_pinned;
    };
    return kw::Buffer{.handle = block->data(), .release = release, .context = block};
  };
  runtime.copy_async = [](void* context, kw::Queue /*queue*/, kw::Place to, kw::Place from, size_t bytes) {
    LazyDriver::launch(to.device.is_cpu() ? from.device : to.device, [=] {
      auto* driver = static_cast<LazyDriver*>(context);
      std::memcpy(driver->bytes_at(to), driver->bytes_at(from), bytes);
    });
  };
}

Tensor pinned(float value) { return kw::fill_(kw::empty_pinned({3}, DType::Float32, "lazy"), value); }

}  // namespace

TEST_CASE("a copy from pinned memory waits for nothing and outlives its tensor") {
  const LazyBackend lazy(&with_pinned_memory);
  std::vector<Tensor> results;
  for (int i = 0; i < 4; ++i) CHECK_FALSE(kw::copy_async(results.emplace_back(on("lazy", {3})), pinned(i)).is_done());
  CHECK(lazy.host_waits == 0);
  for (int i = 0; i < 4; ++i) CHECK(values_of(results[i]) == Doubles(3, i));
  const int64_t blocks = live_pinned;
  kw::copy_async(results[0], pinned(9));
  CHECK(live_pinned == blocks);
  kw::empty_cache("lazy");
  CHECK(live_pinned == 0);
  CHECK(values_of(results[0]) == Doubles(3, 9));
}

TEST_CASE("a copy to pinned memory is complete when its event is") {
  LazyBackend lazy(&with_pinned_memory);
  const Tensor source = on("lazy", {3});
  lazy.fill_later(source, 7);
  const Tensor host = pinned(0);
  CHECK(kw::is_pinned(kw::slice(host, 0, 1), "lazy:1"));
  const kw::Event done = kw::copy_async(host, source);
  CHECK(lazy.host_waits == 0);
  kw::copy_async(pinned(0), source);
  const Tensor next = pinned(1);  // which must not get the block that was just dropped
  done.synchronize();
  kw::synchronize("lazy");
  CHECK(values_of(host) == Doubles(3, 7));
  CHECK(values_of(next) == Doubles(3, 1));
}

TEST_CASE("with pinned memory an ordinary copy from the host does not wait either") {
  const LazyBackend lazy(&with_pinned_memory);
  const Tensor host = counting({3});
  const Tensor sent = kw::to(host, kw::Device("lazy"));
  kw::fill_(host, 5);
  const Tensor zeros = kw::zeros({3}, kw::Device("lazy"));
  CHECK(lazy.host_waits == 0);
  CHECK(values_of(sent) == Doubles{0, 1, 2});
  CHECK(values_of(zeros) == Doubles(3, 0));
  kw::testing::assert_checks("lazy:1", "core::copy_");
}

TEST_CASE("pinned memory outlives its backend and is then released") {
  LazyBackend lazy(&with_pinned_memory);
  Tensor host = pinned(3);
  lazy.lib.reset();
  CHECK(values_of(host) == Doubles(3, 3));
  host = {};
  CHECK(live_pinned == 0);
  CHECK(lazy.destroyed);
}

TEST_CASE("copy_async works with no pinned memory and refuses what it cannot copy") {
  const LazyBackend lazy;
  const Tensor host = pinned(2);
  const Tensor sent = on("lazy", {3});
  CHECK_FALSE(kw::is_pinned(host, "lazy"));
  kw::copy_async(sent, host);
  kw::fill_(host, 0);
  CHECK(values_of(sent) == Doubles(3, 2));
  KEYWAY_REFUSES(kw::copy_async(host, host), DeviceMismatch, "the other on a device");
  KEYWAY_REFUSES(kw::copy_async(sent, counting({4})), InvalidArgument, "same shape");
  KEYWAY_REFUSES(kw::copy_async(sent, kw::slice(counting({6}), 0, 0, 6, 2)), InvalidArgument, "contiguous");
}

TEST_CASE("out of memory gives the used and the cached and the total bytes") {
  LazyBackend lazy;
  lazy.capacity = 4096;
  const Tensor held = on("lazy", {256});
  KEYWAY_REFUSES(on("lazy", {1024}), OutOfMemory, "4096 bytes", "use 1024 bytes", "cache has 0", "has 4096 in all");
}
