// The C interface's devices, streams and events.
#include <keyway/buffer.h>
#include <keyway/c_devices.h>
#include <keyway/device_info.h>
#include <keyway/streams.h>

#include "c_api/c_errors.h"
#include "device/runtime.h"

using namespace keyway;
using detail::caught;
using detail::device_of;
using detail::given;
using detail::made;
using detail::value_of;

namespace {

template <class T>
T unboxed(const KwValue* value) {
  return *value_of(value).to<Opaque<T>>();
}

template <class T>
IValue boxed(const T& object) {
  return Opaque<T>::make(object);
}

}  // namespace

KwError* keyway_read_place(const KwValue* tensor, KwPlace* place) {
  return caught([&] {
    const Place found = place_of(value_of(tensor).to<Tensor>());
    given(place, "the output") = {.device = detail::to_c(found.device), .handle = found.handle, .offset = found.offset};
  });
}

KwError* keyway_current_queue(KwDevice device, KwQueue* queue) {
  return caught([&] {
    const Stream stream = current_stream(device_of(device));
    given(queue, "the output") = {.device = detail::queue_index(stream.device()), .stream = stream.handle()};
  });
}

KwError* keyway_device_count(int32_t type, int32_t* count) {
  return caught([&] { given(count, "the output") = device_count(Device(detail::id_of(type))); });
}

KwError* keyway_device_info(KwDevice device, KwDeviceInfo* info) {
  return caught([&] {
    const DeviceInfo found = device_info(device_of(device));
    KwDeviceInfo& to = given(info, "the output") = {.memory_bytes = found.memory_bytes};
    found.name.copy(to.name, sizeof to.name - 1);
  });
}

KwError* keyway_memory_stats(KwDevice device, KwMemoryStats* stats) {
  return caught([&] {
    const auto [used, peak, cached, allocations, hits, retries] = memory_stats(device_of(device));
    given(stats, "the output") = {used, peak, cached, allocations, hits, retries};
  });
}

KwError* keyway_device_dtypes(KwDevice device, uint64_t* bits) {
  return caught([&] { given(bits, "the output") = device_dtypes(device_of(device)).bits(); });
}

KwError* keyway_reset_peak_memory(KwDevice device) {
  return caught([&] { reset_peak_memory(device_of(device)); });
}

KwError* keyway_wrap_buffer(KwBuffer* buffer, size_t bytes) {
  return caught([&] {
    KwBuffer& own = given(buffer, "the buffer");
    const Memory memory = wrap_buffer({.handle = own.handle, .release = own.release, .context = own.context}, bytes);
    own = {.handle = memory.data, .release = memory.release, .context = memory.context};
  });
}

KwError* keyway_empty_cache(KwDevice device) {
  return caught([&] { empty_cache(device_of(device)); });
}

KwError* keyway_synchronize(KwDevice device) {
  return caught([&] { synchronize(device_of(device)); });
}

KwError* keyway_create_stream(KwDevice device, KwValue* to) {
  return made(to, [&] { return boxed(Stream::create(device_of(device))); });
}

KwError* keyway_wrap_stream(KwDevice device, void* handle, KwValue* to) {
  return made(to, [&] { return boxed(Stream::wrap(device_of(device), handle)); });
}

KwError* keyway_current_stream(KwDevice device, KwValue* to) {
  return made(to, [&] { return boxed(current_stream(device_of(device))); });
}

KwError* keyway_with_stream(const KwValue* stream, KwError* (*body)(void*), void* context) {
  return caught([&] {
    const auto chosen = unboxed<Stream>(stream);
    const DeviceGuard on_device(chosen.device());
    const StreamGuard on_stream(chosen);
    detail::throw_if(given(body, "the body")(context));
  });
}

KwError* keyway_synchronize_stream(const KwValue* stream) {
  return caught([&] { unboxed<Stream>(stream).synchronize(); });
}

KwError* keyway_hand_over(const KwValue* tensor, const KwValue* stream) {
  return caught([&] { hand_over(value_of(tensor).to<Tensor>(), unboxed<Stream>(stream)); });
}

KwError* keyway_record_event(const KwValue* stream, int32_t timed, KwValue* to) {
  return made(to, [&] { return boxed(unboxed<Stream>(stream).record(timed != 0)); });
}

KwError* keyway_wait_event(const KwValue* stream, const KwValue* event) {
  return caught([&] { unboxed<Stream>(stream).wait(unboxed<Event>(event)); });
}

KwError* keyway_event_is_done(const KwValue* event, int32_t wait, int32_t* done) {
  return caught([&] {
    int32_t& to = given(done, "the output");
    const auto asked = unboxed<Event>(event);
    if (wait != 0) asked.synchronize();
    to = asked.is_done() ? 1 : 0;
  });
}

KwError* keyway_elapsed_ns(const KwValue* start, const KwValue* end, int64_t* nanoseconds) {
  return caught(
      [&] { given(nanoseconds, "the output") = unboxed<Event>(end).nanoseconds_since(unboxed<Event>(start)); });
}
