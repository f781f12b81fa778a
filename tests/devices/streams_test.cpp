// Streams, events, the current device, and the life of a DeviceRuntime.
#include <keyway/check.h>
#include <keyway/parallel.h>
#include <keyway/trace.h>

#include <thread>

#include "devices/lazy_backend.h"
#include "support/hidden_memory.h"

namespace {

void fault_later(kw::Device device) {
  LazyDriver::launch(device, [] { kw::fail(kw::ErrorCode::Backend, "a fault"); });
}

}  // namespace

TEST_CASE("a backend with handles and no kernels passes the check") {
  const LazyBackend lazy;
  kw::testing::assert_checks("lazy:1");
}

TEST_CASE("Keyway keeps each thread's current device") {
  const LazyBackend lazy;
  CHECK(kw::device_count("lazy") == 2);
  CHECK(kw::device_info("lazy:1").name == "Lazy 1");
  {
    const kw::DeviceGuard guard("lazy:1");
    CHECK(on("lazy").device() == kw::Device("lazy:1"));
    CHECK(kw::device_info("lazy").name == "Lazy 1");
    kw::Device elsewhere;
    std::jthread([&] { elsewhere = kw::current_device("lazy"); }).join();
    CHECK(elsewhere == kw::Device("lazy:0"));
  }
  lazy.lib->def("t::current(Tensor x) -> Device");
  lazy.lib->impl("t::current", lazy.id, [](const Tensor& /*x*/) { return kw::current_device("lazy"); });
  CHECK(kw::call("t::current", {on("lazy:1")})[0].to<kw::Device>() == kw::Device("lazy:1"));
  CHECK(kw::current_device("lazy") == kw::Device("lazy:0"));
  KEYWAY_REFUSES(on("lazy:2"), InvalidArgument, "lazy:2", "is 2");
  KEYWAY_REFUSES(kw::DeviceGuard("lazy:2"), InvalidArgument, "lazy:2");
  KEYWAY_REFUSES(kw::Stream::create("lazy:2"), InvalidArgument, "lazy:2");
  KEYWAY_REFUSES(kw::synchronize("lazy:2"), InvalidArgument, "lazy:2");
}

TEST_CASE("a driver that cannot start has no devices and says why at its first use") {
  const LazyBackend lazy([](kw::DeviceRuntime& runtime) {
    runtime.device_count = [](void*) -> int { kw::fail(kw::ErrorCode::Backend, "no driver"); };
  });
  CHECK(kw::device_count("lazy") == 0);
  KEYWAY_REFUSES(on("lazy"), Backend, "no driver");
  KEYWAY_REFUSES(kw::device_info("lazy"), Backend, "no driver");
}

TEST_CASE("stream guards nest for each device and thread and reach a loop's workers") {
  const LazyBackend lazy;
  const kw::Stream first = kw::Stream::create("lazy:1");
  const kw::Stream second = kw::Stream::create("lazy:1");
  CHECK(first != second);
  {
    const kw::StreamGuard outer(first);
    {
      const kw::StreamGuard inner(second);
      CHECK(kw::current_stream("lazy:1") == second);
    }
    CHECK(kw::current_stream("lazy:1") == first);
    CHECK(kw::current_stream("lazy:0").is_default());
    std::atomic<int> on_first = 0;
    std::jthread([&] { on_first += kw::current_stream("lazy:1").is_default() ? 0 : 1; }).join();
    kw::parallel_for(0, 64, 1, [&](int64_t begin, int64_t end) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      on_first += kw::current_stream("lazy:1") == first ? static_cast<int>(end - begin) : 0;
    });
    CHECK(on_first == 64);
  }
  CHECK(kw::current_stream("lazy:1") == kw::Stream::default_on("lazy:1"));
}

TEST_CASE("a dropped stream finishes its work and is used again") {
  LazyBackend lazy;
  const Tensor x = on("lazy");
  for (int i = 1; i <= 5; ++i) {
    const kw::StreamGuard guard(kw::Stream::create("lazy"));
    lazy.fill_later(x, static_cast<float>(i));
  }
  CHECK(lazy.live_streams == 2);
  kw::synchronize("lazy");
  CHECK(values_of(x) == Doubles{5, 5});
}

TEST_CASE("a stream that waits sees the other's work, with events or without") {
  const bool has_events = GENERATE(true, false);
  LazyBackend lazy([&](kw::DeviceRuntime& runtime) { has_events ? void() : without_events(runtime); });
  const Tensor x = on("lazy");
  const kw::Stream other = kw::Stream::create("lazy");
  const auto read_on_other = [&] {
    const kw::StreamGuard guard(other);
    return values_of(x)[0];
  };
  lazy.fill_later(x, 1);
  CHECK(read_on_other() == 0);
  const int64_t waits = lazy.host_waits;
  const kw::Event event = kw::current_stream("lazy").record();
  other.wait(event);
  CHECK(event.is_done() == !has_events);
  CHECK((lazy.host_waits == waits) == has_events);
  CHECK(read_on_other() == 1);
  CHECK(event.is_done());
  lazy.fill_later(x, 2);
  kw::hand_over(x, other);
  CHECK(read_on_other() == 2);
}

TEST_CASE("a copy between devices comes after the source's work and before its next") {
  const bool direct = GENERATE(true, false);
  LazyBackend lazy([&](kw::DeviceRuntime& runtime) { runtime.copies_between_devices = direct; });
  const Tensor from = on("lazy:0");
  lazy.fill_later(from, 1);
  const Tensor to = kw::to(from, kw::Device("lazy:1"));
  CHECK((lazy.host_waits == 0) == direct);
  lazy.fill_later(from, 2);
  CHECK(values_of(from) == Doubles{2, 2});
  CHECK(values_of(to) == Doubles{1, 1});
  CHECK(lazy.live_events == 0);
}

TEST_CASE("synchronize reports a deferred error from any stream once") {
  LazyBackend lazy;
  const Tensor x = on("lazy:1");
  const kw::Stream other = kw::Stream::create("lazy:1");
  fault_later("lazy:1");
  {
    const kw::StreamGuard guard(other);
    lazy.fill_later(x, 3);
  }
  kw::synchronize("lazy:0");
  KEYWAY_REFUSES(kw::synchronize("lazy:1"), Backend, "faulted");
  CHECK(values_of(x) == Doubles{3, 3});
  const kw::StreamGuard guard(other);
  fault_later("lazy:1");
  KEYWAY_REFUSES(kw::synchronize("lazy:1"), Backend, "faulted");
  CHECK_NOTHROW(other.synchronize());
}

TEST_CASE("streams and events work on devices that have neither") {
  kw::Library lib("test");
  lib.backend("plain", hidden::kOneDevice);
  for (const kw::Device device : {"cpu", "plain", "meta"}) {
    const kw::Stream stream = kw::Stream::create(device);
    CHECK(stream == kw::current_stream(device));
    const kw::StreamGuard guard(stream);
    const kw::Event start = stream.record(true);
    kw::hand_over(on(device), stream);
    stream.wait(start);
    CHECK(start.is_done());
    CHECK(stream.record(true).nanoseconds_since(start) > 0);
    CHECK(kw::device_count(device) == 1);
    kw::synchronize(device);
    kw::empty_cache(device);
  }
  lib.backend("uncounted", hidden::kSeveralDevices);
  KEYWAY_REFUSES(kw::device_count("uncounted"), NotFound, "does not say how many");
}

TEST_CASE("misused streams and events are errors") {
  const LazyBackend lazy;
  const kw::Stream stream = kw::current_stream("lazy:0");
  KEYWAY_REFUSES(stream.record().nanoseconds_since(stream.record(true)), InvalidArgument, "record(true)");
  KEYWAY_REFUSES(kw::current_stream("lazy:1").record(true).nanoseconds_since(stream.record(true)), DeviceMismatch,
                 "lazy:0", "lazy:1");
  KEYWAY_REFUSES(kw::hand_over(on("lazy:1"), stream), DeviceMismatch, "lazy:1", "lazy:0");
}

TEST_CASE("a stream travels through a schema") {
  const LazyBackend lazy;
  lazy.lib->def("t::mark(keyway.Stream stream) -> keyway.Event",
                [](const kw::Opaque<kw::Stream>& stream) { return kw::Opaque<kw::Event>::make(stream->record()); });
  const IValue event = kw::call("t::mark", {kw::Opaque<kw::Stream>::make(kw::Stream::create("lazy"))})[0];
  CHECK(!event.to<kw::Opaque<kw::Event>>()->is_done());
  kw::synchronize("lazy");
  CHECK(event.to<kw::Opaque<kw::Event>>()->is_done());
}

TEST_CASE("a runtime lasts until its library and tensors and streams and events are gone") {
  LazyBackend lazy;
  {
    const Tensor x = on("lazy:1");
    const kw::DeviceGuard on_device(x.device());
    const kw::Stream stream = kw::Stream::create("lazy");
    const kw::Event event = stream.record();
    const kw::StreamGuard guard(stream);
    lazy.fill_later(on("lazy", {1000}), 1);
    lazy.lib.reset();
    KEYWAY_REFUSES(on("lazy:1"), Unloaded, "lazy:1");
    event.synchronize();
    CHECK(!lazy.destroyed);

    const LazyBackend next;
    KEYWAY_REFUSES(on("lazy:1"), Unloaded, "stream");
  }
  CHECK(lazy.destroyed);
  CHECK((lazy.buffers.empty() && lazy.live_streams == 0 && lazy.live_events == 0));
}

TEST_CASE("a runtime whose functions do not go together is refused and destroyed") {
  kw::Library lib("test");
  const auto refuses = [&](const char* name, std::string_view reason, auto change) {
    LazyDriver driver;
    kw::DeviceRuntime runtime = driver.runtime();
    change(runtime);
    KEYWAY_REFUSES(lib.backend(name, runtime), Registration, reason);
    CHECK(driver.destroyed);
  };
  refuses("lazy", "allocate", [](auto& runtime) { runtime.allocate = nullptr; });
  refuses("lazy", "destroy_stream", [](auto& runtime) { runtime.destroy_stream = nullptr; });
  refuses("lazy", "wait_event", [](auto& runtime) { runtime.wait_event = nullptr; });
  refuses("lazy", "synchronize", [](auto& runtime) { runtime.synchronize = nullptr; });
  refuses("lazy", "set_device", [](auto& runtime) { runtime.set_device = [](int) {}; });
  refuses("no name", "cannot name", [](auto&) {});
  refuses("CPU", "CPU", [](auto&) {});
}

TEST_CASE("a trace charges device time to the call that queued the work") {
  constexpr auto kWork = std::chrono::milliseconds(50);
  constexpr int64_t kWorkNs = std::chrono::nanoseconds(kWork).count();
  const LazyBackend lazy;
  lazy.lib->def("t::slow(Tensor x) -> ()");
  lazy.lib->impl("t::slow", lazy.id,
                 [&](const Tensor& x) { LazyDriver::launch(x.device(), [=] { std::this_thread::sleep_for(kWork); }); });
  const Tensor x = on("lazy:1");
  const kw::Trace trace;
  kw::call("t::slow", {x});
  CHECK(lazy.host_waits == 0);
  kw::to(x, kw::Device());
  kw::square(counting({2}));

  const std::vector<kw::DeviceSpan> spans = trace.device_spans();
  REQUIRE(spans.size() == 2);
  CHECK((spans[0].op == "t::slow" && spans[0].device == x.device() && spans[0].duration_ns >= kWorkNs));
  CHECK((spans[1].op == "core::to" && spans[1].start_ns >= spans[0].start_ns + spans[0].duration_ns));
  const std::string summary = trace.summary();
  INFO(summary);
  CHECK(summary.find("device us") != std::string::npos);
  const std::string json = trace.chrome_json();
  CHECK(json.find(R"("tid":1073741824,"args":{"name":"lazy:1 stream 0"})") != std::string::npos);
  CHECK(json.find(R"("name":"t::slow","cat":"lazy:1")") != std::string::npos);
}

TEST_CASE("a trace's summary says when it has dropped device times") {
  const LazyBackend lazy;
  const kw::Trace trace(1);
  for (int i = 0; i < 3; ++i) kw::empty({1}, kw::Device("lazy"));
  CHECK(trace.summary().find("The last 2 calls have no device times") != std::string::npos);
}

TEST_CASE("a driver's own current device is right in every function that is given one") {
  static int wrong = 0;
  static void (*destroy)(void*, kw::Queue) = nullptr;
  LazyBackend lazy([](kw::DeviceRuntime& runtime) {
    runtime.current_device = hidden::kSeveralDevices.current_device;
    runtime.set_device = hidden::kSeveralDevices.set_device;
    runtime.hand_over = [](void*, kw::Queue queue, const kw::Buffer&) {
      wrong += queue.device - hidden::current_index;
    };
    destroy = std::exchange(runtime.destroy_stream, [](void* context, kw::Queue queue) {
      wrong += queue.device - hidden::current_index;
      destroy(context, queue);
    });
  });
  kw::hand_over(on("lazy:1"), kw::Stream::create("lazy:1"));
  lazy.lib.reset();
  CHECK((lazy.live_streams == 0 && wrong == 0 && hidden::current_index == 0));
}
