// The CUDA plugin's memory on the simulator: pools, captures, running out, and GPUs with no pools.
#include <keyway/device_info.h>
#include <keyway/pinned.h>
#include <keyway/streams.h>

#include "simulated.h"

TEST_CASE("a storage is freed on the stream that it was handed to") {
  load_simulated();
  CHECK(steps_of([] { kw::cuda::hand_over(on("cuda:1"), kSeven); }) ==
        Log{"allocate 1:0", "after 1:0 comes 1:7", "free 1:7"});
  KEYWAY_REFUSES(kw::cuda::hand_over(on("cpu"), kSeven), InvalidArgument, "cpu");
}

TEST_CASE("a capture frees only what it allocated and parks the rest") {
  load_simulated();
  std::vector<Tensor> older = {on("cuda", {1 << 20})};
  const kw::cuda::StreamGuard guard(0, kSeven);
  older.push_back(on("cuda"));
  simulator::state().captured = kSeven;
  CHECK(steps_of([&] { kw::square(older[1]), older.clear(); }) ==
        Log{"allocate 0:7", "launch 0:7", "free 0:0", "free 0:7"});
  older.push_back(on("cuda"));
  KEYWAY_REFUSES(kw::copy_(older[0], on("cpu")), InvalidArgument, "cannot be captured");
  ++simulator::state().capture_id;
  CHECK(steps_of([&] { older.clear(); }).empty());
  simulator::state().captured = nullptr;
  CHECK(live_blocks() == 0);
}

TEST_CASE("a small result on the default stream comes from the pool and never waits") {
  load_simulated();
  const Tensor x = kw::fill_(on("cuda"), 1);
  kw::square(x);
  CHECK(steps_of([&] { kw::square(x); }) == Log{"allocate 0:0", "launch 0:0", "free 0:0"});
}

TEST_CASE("copies by way of pinned memory do not wait for the stream") {
  load_simulated();
  simulator::state().has_pinned_memory = true;
  const Tensor x = on("cuda", {3});
  const Tensor host = kw::empty_pinned({3}, DType::Float32, "cuda");
  CHECK(kw::is_pinned(host, "cuda:1"));
  const Log steps = steps_of([&] { kw::copy_(x, counting({3})), kw::copy_async(host, x); });
  CHECK(std::ranges::count(steps, "copy 0:0") == 2);
  CHECK(std::ranges::none_of(steps, [](const std::string& step) { return step.starts_with("sync"); }));
  kw::synchronize("cuda");
  CHECK(values_of(host) == Doubles{0, 1, 2});
}

TEST_CASE("out of memory frees the parked blocks and tries again") {
  load_simulated();
  simulator::state().capacity = 4 << 20;
  const kw::cuda::StreamGuard guard(0, kSeven);
  Tensor parked = on("cuda", {1 << 19});
  simulator::state().captured = kSeven;
  parked = {};
  CHECK(steps_of([] { KEYWAY_REFUSES(on("cuda", {1 << 20}), OutOfMemory, "4194304 bytes"); }).empty());
  simulator::state().captured = nullptr;
  CHECK(steps_of([] { on("cuda", {1 << 20}); }) ==
        Log{"sync-device 0:0", "free 0:0", "sync-device 0:0", "trim 0:0", "allocate 0:7", "free 0:7"});
  KEYWAY_REFUSES(on("cuda", {(1 << 20) + 1}), OutOfMemory, "4194308 bytes");
}

TEST_CASE("a GPU with no pools uses the caching allocator beside one that has them") {
  load_simulated();
  simulator::state().has_pools[1] = false;
  simulator::state().capacity = 6 << 20;
  CHECK(steps_of([] { on("cuda:1", {1 << 20}), on("cuda:0", {1 << 16}); }) ==
        Log{"allocate-now 1:0", "allocate 0:0", "free 0:0"});
  CHECK(kw::memory_stats("cuda:1").cached_bytes == 4 << 20);
  CHECK(steps_of([] { on("cuda:1", {1 << 20}); }).empty());
  CHECK(steps_of([] { kw::cuda::hand_over(on("cuda:1", {1 << 20}), kSeven); }) ==
        Log{"after 1:0 comes 1:7", "after 1:7 comes 1:0"});
  CHECK(steps_of([] { on("cuda:1", {3 << 18}); }) == Log{"sync-device 1:0", "free-now 1:0", "allocate-now 1:0"});
  KEYWAY_REFUSES(on("cuda:1", {1 << 21}), OutOfMemory, "cuda:1");
  const auto there = [] { return kw::square(kw::to(counting({3}), kw::Device("cuda:1"))); };
  CHECK(values_of(kw::to(there(), kw::Device("cuda:0"))) == Doubles{0, 1, 4});
  CHECK(live_blocks() == 0);
}

TEST_CASE("with no pools a capture cannot allocate and keeps what is dropped") {
  load_simulated();
  simulator::state().has_pools[0] = false;
  const kw::Stream stream = kw::Stream::create("cuda");
  const kw::StreamGuard guard(stream);
  Tensor x = on("cuda");
  on("cuda");  // which the cache could give out again
  simulator::state().captured = static_cast<cudaStream_t>(stream.handle());
  KEYWAY_REFUSES(kw::square(x), InvalidArgument, "captured", "out");
  CHECK(steps_of([&] { kw::square_(x), x = {}; }).size() == 1);
  simulator::state().captured = nullptr;
  CHECK(steps_of([] { on("cuda"), on("cuda"); }) == Log{"allocate-now 0:0"});
  CHECK(live_blocks() == 0);
}

TEST_CASE("work on one stream does not disturb the capture of another") {
  load_simulated();
  const kw::cuda::StreamGuard guard(0, kSeven);
  for (const bool has_pools : {true, false}) {
    simulator::state().has_pools[0] = has_pools;
    simulator::state().captured = kw::cuda::from_handle(8);
    simulator::state().capture_blocks_legacy = true;
    const Log log = steps_of([] { CHECK(values_of(kw::to(counting({2}), kw::Device("cuda"))) == Doubles{0, 1}); });
    for (const std::string& step : log) CHECK(!step.starts_with("after"));
    simulator::state().captured = nullptr;
    simulator::state().capture_blocks_legacy = false;
    CHECK(live_blocks() == 0);
  }
}
