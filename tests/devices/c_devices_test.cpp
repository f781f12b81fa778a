// The C interface to devices, over a driver that logs what it is asked.
#include <keyway/c_devices.h>
#include <keyway/cpu_fallback.h>
#include <keyway/device_info.h>
#include <keyway/shapes.h>

#include <bit>
#include <cstring>

#include "support/test.h"

namespace {

using Log = std::vector<std::string>;

// Its one buffer is the handle 0, its streams and events are numbers, and its work is done at once.
struct Driver {
  std::byte memory[4096] = {};
  uintptr_t next_number = 1;
  bool faulted = false;
  Log log;
};

Driver& driver_of(void* context) { return *static_cast<Driver*>(context); }
uintptr_t number_of(void* handle) { return std::bit_cast<uintptr_t>(handle); }

template <class... Parts>
KwError* note(void* context, const Parts&... parts) {
  driver_of(context).log.push_back(kw::concat(parts...));
  return nullptr;
}

KwError* number(void* context, void** handle) {
  *handle = std::bit_cast<void*>(driver_of(context).next_number++);
  return nullptr;
}

KwError* copy(void* context, KwQueue /*queue*/, KwPlace to, KwPlace from, size_t bytes) {
  const auto address = [&](KwPlace place) {
    return (place.device.type == 0 ? static_cast<std::byte*>(place.handle) : driver_of(context).memory) + place.offset;
  };
  std::memcpy(address(to), address(from), bytes);
  return nullptr;
}

KwRuntime runtime_for(Driver& driver) {
  return {
      .size = sizeof(KwRuntime),
      .flags = KEYWAY_HANDLE_BUFFERS | KEYWAY_CACHE_MEMORY,
      .name = "inc",
      .context = &driver,
      .destroy = [](void* context) { note(context, "destroy"); },
      .allocate = [](void* /*context*/, KwQueue /*queue*/, size_t bytes, KwBuffer* /*buffer*/) -> KwError* {
        return bytes > sizeof(Driver::memory) ? keyway_error_new(KEYWAY_OUT_OF_MEMORY, "full") : nullptr;
      },
      .copy = copy,
      .copy_pitched =
          [](void* context, KwQueue /*queue*/, const KwPitchedCopy* asked) {
            return note(context, asked->rows, " rows of ", asked->width, " from ", asked->to.start.offset, " every ",
                        asked->to.row_pitch);
          },
      .device_count = [](void* /*context*/, int32_t* count) -> KwError* {
        *count = 3;
        return nullptr;
      },
      .describe = [](void* /*context*/, int32_t device, KwDeviceInfo* info) -> KwError* {
        std::memset(info->name, 'a' + device, sizeof info->name);
        info->memory_bytes = sizeof(Driver::memory);
        return nullptr;
      },
      .dtypes = [](void* /*context*/, int32_t /*device*/, uint64_t* bits) -> KwError* {
        *bits = 1U << KEYWAY_FLOAT32;
        return nullptr;
      },
      .synchronize = [](void* context, KwQueue /*queue*/) -> KwError* {
        return std::exchange(driver_of(context).faulted, false) ? keyway_error_new(KEYWAY_BACKEND_FAILED, "a fault")
                                                                : nullptr;
      },
      .create_stream = [](void* context, int32_t /*device*/, void** stream) { return number(context, stream); },
      .destroy_stream = [](void* context, KwQueue queue) { note(context, "end stream ", number_of(queue.stream)); },
      .record_event = [](void* context, KwQueue /*queue*/, int32_t /*timed*/,
                         void** event) { return number(context, event); },
      .wait_event = [](void* context, KwQueue queue,
                       void* event) { return note(context, number_of(queue.stream), " waits for ", number_of(event)); },
      .event_is_done = [](void* /*context*/, void* /*event*/, int32_t /*wait*/, int32_t* done) -> KwError* {
        *done = 1;
        return nullptr;
      },
      .destroy_event = [](void* /*context*/, void* /*event*/) {},
      .elapsed_ns = [](void* /*context*/, void* start, void* end, int64_t* nanoseconds) -> KwError* {
        *nanoseconds = static_cast<int64_t>(number_of(end) - number_of(start));
        return nullptr;
      },
  };
}

std::string said(KwError* error) {
  const std::unique_ptr<KwError, void (*)(KwError*)> owner(error, keyway_error_free);
  return error != nullptr ? keyway_error_message(error) : "";
}

KwValue* as_c(IValue& value) { return reinterpret_cast<KwValue*>(&value); }

struct InC : Driver {
  InC() {
    load_cpu();
    const KwRuntime runtime = runtime_for(*this);
    REQUIRE(said(keyway_add_runtime(library(), &runtime, &id, KEYWAY_HERE)).empty());
    REQUIRE(said(keyway_add_cpu_fallback(library(), id, KEYWAY_HERE)).empty());
  }
  KwLibrary* library() const { return reinterpret_cast<KwLibrary*>(lib.get()); }

  std::unique_ptr<kw::Library> lib = std::make_unique<kw::Library>("in C");
  int32_t id = 0;
};

}  // namespace

TEST_CASE("a runtime in C serves memory and describes its devices") {
  InC in_c;
  {
    const Tensor x = kw::to(counting({3, 2}), kw::Device("inc:2"));
    IValue row = kw::select(x, 0, 1);
    CHECK(values_of(row.to<Tensor>()) == Doubles{2, 3});
    KwPlace place{};
    CHECK(said(keyway_read_place(as_c(row), &place)).empty());
    CHECK((place.handle == nullptr && place.offset == 8 && place.device.index == 2));
    kw::fill_(kw::select(x, 1, 1), 0);
    CHECK(in_c.log == Log{"3 rows of 4 from 4 every 8"});
    KEYWAY_REFUSES(on("inc", {2000}), OutOfMemory, "8000 bytes");
  }
  int32_t count = 0;
  KwDeviceInfo info{};
  KwMemoryStats stats{};
  CHECK((said(keyway_device_count(in_c.id, &count)).empty() && count == 3));
  CHECK((said(keyway_device_info({in_c.id, 1}, &info)).empty() && info.name == std::string(255, 'b')));
  CHECK((said(keyway_memory_stats({in_c.id, 2}, &stats)).empty() && stats.cached_bytes == 512));
  CHECK(said(keyway_empty_cache({in_c.id, 2})).empty());
  CHECK(kw::memory_stats("inc:2").cached_bytes == 0);
  CHECK((said(keyway_reset_peak_memory({in_c.id, 2})).empty() && kw::memory_stats("inc:2").peak_used_bytes == 0));
  uint64_t dtypes = 0;
  CHECK((said(keyway_device_dtypes({in_c.id, 0}, &dtypes)).empty() && dtypes == 1U << KEYWAY_FLOAT32));

  KwBuffer own{.release = [](void* context) { note(context, "release"); }, .context = static_cast<Driver*>(&in_c)};
  CHECK(said(keyway_wrap_buffer(&own, 8)).empty());
  const int64_t size = 2;
  const KwTensor over{.data = own.handle, .device = {in_c.id, 0}, .dtype = KEYWAY_FLOAT32, .rank = 1, .sizes = &size};
  IValue wrapped;
  CHECK(said(keyway_make_tensor(&over, own.release, own.context, as_c(wrapped))).empty());
  CHECK(values_of(wrapped.to<Tensor>()) == Doubles{0, 1});
  wrapped = IValue();
  CHECK(in_c.log.back() == "release");
  CHECK(said(keyway_device_info({in_c.id, 3}, &info)).starts_with("There is no device inc:3"));
  in_c.lib.reset();
  CHECK(in_c.log.back() == "destroy");
}

TEST_CASE("a program in C uses streams and events") {
  InC in_c;
  const KwDevice device{in_c.id, 1};
  IValue x = on("inc:1");  // on the stream 1
  IValue stream;
  IValue current;
  IValue start;
  IValue end;
  CHECK(said(keyway_create_stream(device, as_c(stream))).empty());
  CHECK(said(keyway_current_stream(device, as_c(current))).empty());
  CHECK(said(keyway_record_event(as_c(current), 1, as_c(start))).empty());
  CHECK(said(keyway_wait_event(as_c(stream), as_c(start))).empty());
  CHECK(said(keyway_hand_over(as_c(x), as_c(stream))).empty());
  CHECK(in_c.log == Log{"2 waits for 3", "2 waits for 4"});
  CHECK(said(keyway_record_event(as_c(stream), 1, as_c(end))).empty());
  int64_t nanoseconds = 0;
  int32_t done = 0;
  CHECK((said(keyway_elapsed_ns(as_c(start), as_c(end), &nanoseconds)).empty() && nanoseconds == 2));
  CHECK((said(keyway_event_is_done(as_c(end), 1, &done)).empty() && done == 1));

  KwQueue queue{};
  const auto ask = [](void* to) {
    return keyway_current_queue({static_cast<int32_t>(kw::find_type_id("inc").index()), -1}, static_cast<KwQueue*>(to));
  };
  CHECK(said(keyway_with_stream(as_c(stream), ask, &queue)).empty());
  CHECK((queue.device == 1 && number_of(queue.stream) == 2));
  in_c.faulted = true;
  CHECK(said(keyway_synchronize(device)) == "a fault");
  in_c.faulted = true;
  CHECK(said(keyway_wrap_stream(device, queue.stream, as_c(current))).empty());
  CHECK(said(keyway_synchronize_stream(as_c(current))) == "a fault");
  CHECK(said(keyway_synchronize_stream(as_c(end))).find("keyway.Stream") != std::string::npos);
}

TEST_CASE("a kernel in C can decline") {
  const InC in_c;
  in_c.lib->def("t::who(Tensor x, int k) -> int");
  in_c.lib->impl("t::who", kw::kCPU, [](const Tensor&, int64_t) { return int64_t{0}; });
  const KwKernel kernel{.size = sizeof kernel, .id = in_c.id, .op = "t::who", .run = [](void*, const KwCall* call) {
                          call->results[0] = {.as = {.integer = 1}, .tag = KEYWAY_INT};
                          return static_cast<KwError*>(nullptr);
                        }};
  const auto is_even = [](const KwValue* args, size_t count) -> int32_t { return args[count - 1].as.integer % 2 == 0; };
  REQUIRE(said(keyway_add_conditional_kernel(in_c.library(), &kernel, is_even, KEYWAY_HERE)).empty());
  const Tensor x = on("inc");
  CHECK(kw::call("t::who", {x, 2})[0] == 1);
  CHECK(kw::call("t::who", {x, 3})[0] == 0);
  CHECK(kw::call("t::who", {kw::view(x, DType::Int32), 2})[0] == 0);
}

TEST_CASE("a runtime in C that is refused is destroyed") {
  Driver driver;
  kw::Library lib("test");
  KwRuntime runtime = runtime_for(driver);
  runtime.copy = nullptr;
  int32_t id = 0;
  auto* const library = reinterpret_cast<KwLibrary*>(&lib);
  CHECK(said(keyway_add_runtime(library, &runtime, &id, KEYWAY_HERE)).find("no copy function") != std::string::npos);
  CHECK(said(keyway_add_runtime(library, &runtime, nullptr, KEYWAY_HERE)).find("null") != std::string::npos);
  CHECK(driver.log == Log{"destroy", "destroy"});
  runtime.size = 8;
  CHECK(said(keyway_add_runtime(library, &runtime, &id, KEYWAY_HERE)).find("size field") != std::string::npos);
}
