// The C interface's backends, as their counterparts in C++.
#include <keyway/c_devices.h>
#include <keyway/device_runtime.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>

#include "c_api/c_errors.h"

using namespace keyway;
using detail::caught;
using detail::given;
using detail::library_of;
using detail::line_of;
using detail::text_of;
using detail::throw_if;
using detail::whole;

namespace {

using detail::to_c;
KwQueue to_c(Queue queue) { return {.device = queue.device, .stream = queue.stream}; }
KwPlace to_c(Place place) { return {.device = to_c(place.device), .handle = place.handle, .offset = place.offset}; }
KwPitchedSide to_c(const PitchedCopy::Side& side) { return {to_c(side.start), side.row_pitch, side.plane_pitch}; }
// Passes on a scalar, which C takes as it is.
template <class T>
  requires std::is_scalar_v<T>
T to_c(T value) {
  return value;
}

// DeviceFunctions carry no context, so each C backend gets a slot, for good, and the functions that read that slot.
constinit std::array<KwBackend, kMaxTypeIds> slots{};

template <size_t Slot>
constexpr DeviceFunctions kForwarders = {
    .allocate = [](size_t bytes, Device device) -> Memory {
      void* data = nullptr;
      throw_if(slots[Slot].allocate(bytes, to_c(device), &data));
      return {.data = data, .release = slots[Slot].release, .context = data};
    },
    .copy = [](void* to, Device to_device, const void* from, Device from_device,
               size_t bytes) { throw_if(slots[Slot].copy(to, to_c(to_device), from, to_c(from_device), bytes)); },
    .current_device =
        [] {
          int32_t index = 0;
          throw_if(slots[Slot].current_device(&index));
          return index;
        },
    .set_device = [](int index) { throw_if(slots[Slot].set_device(index)); }};

size_t slot_for(const KwBackend& backend) {
  static constinit std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto functions = [](const KwBackend& b) {
    return std::tie(b.allocate, b.release, b.copy, b.current_device, b.set_device);
  };
  auto* const slot = std::ranges::find_if(
      slots, [&](const KwBackend& each) { return each.size == 0 || functions(each) == functions(backend); });
  if (slot == slots.end())
    fail(ErrorCode::Limit, "Too many backends in C were loaded: the limit is ", slots.size(), " different builds.");
  if (slot->size == 0) *slot = backend;
  return static_cast<size_t>(slot - slots.begin());
}

DeviceFunctions functions_for(const KwBackend& backend) {
  static constexpr auto kAll = []<size_t... I>(std::index_sequence<I...>) {
    return std::array{kForwarders<I>...};
  }(std::make_index_sequence<kMaxTypeIds>{});
  DeviceFunctions functions = kAll[slot_for(backend)];
  if (backend.allocate == nullptr) functions.allocate = nullptr;
  if (backend.copy == nullptr) functions.copy = nullptr;
  if (backend.current_device == nullptr) functions.current_device = nullptr;
  if (backend.set_device == nullptr) functions.set_device = nullptr;
  return functions;
}

// A DeviceRuntime's context is a copy of the KwRuntime.
const KwRuntime& runtime_in(void* context) { return *static_cast<const KwRuntime*>(context); }

// These call the function in that field. The second is for one whose last parameter is its result.
template <auto Field, class... Arguments>
void forward(void* context, Arguments... arguments) {
  const KwRuntime& runtime = runtime_in(context);
  if constexpr (std::is_void_v<decltype((runtime.*Field)(runtime.context, to_c(arguments)...))>) {
    (runtime.*Field)(runtime.context, to_c(arguments)...);
  } else {
    throw_if((runtime.*Field)(runtime.context, to_c(arguments)...));
  }
}
template <auto Field, class Result, class... Arguments>
Result ask(void* context, Arguments... arguments) {
  Result result{};
  forward<Field>(context, arguments..., &result);
  return result;
}

template <auto Field, class Where>
std::optional<Buffer> allocate_with(void* context, Where where, size_t bytes) {
  try {
    const auto buffer = ask<Field, KwBuffer>(context, where, bytes);
    return Buffer{.handle = buffer.handle, .release = buffer.release, .context = buffer.context};
  } catch (const Error& error) {
    if (error.code() == ErrorCode::OutOfMemory) return std::nullopt;
    throw;
  }
}

void copy_pitched(void* context, Queue queue, const PitchedCopy& copy) {
  const KwPitchedCopy in_c{to_c(copy.to), to_c(copy.from), copy.width, copy.rows, copy.planes};
  forward<&KwRuntime::copy_pitched>(context, queue, &in_c);
}

void hand_over(void* context, Queue queue, const Buffer& buffer) {
  const KwBuffer in_c{.handle = buffer.handle, .release = buffer.release, .context = buffer.context};
  forward<&KwRuntime::hand_over>(context, queue, &in_c);
}

DeviceInfo describe(void* context, int device) {
  const auto info = ask<&KwRuntime::describe, KwDeviceInfo>(context, device);
  return {.name = std::string(info.name, strnlen(info.name, sizeof info.name)), .memory_bytes = info.memory_bytes};
}

DTypeSet dtypes(void* context, int device) {
  return DTypeSet::from_bits(ask<&KwRuntime::dtypes, uint64_t>(context, device));
}

bool event_is_done(void* context, void* event, bool wait) {
  return ask<&KwRuntime::event_is_done, int32_t>(context, event, wait) != 0;
}

void destroy(void* context) {
  const std::unique_ptr<const KwRuntime> runtime(&runtime_in(context));
  if (runtime->destroy != nullptr) runtime->destroy(runtime->context);
}

// The DeviceRuntime whose functions call those of `c`. Its context is not set yet.
DeviceRuntime functions_for(const KwRuntime& c) {
  using C = KwRuntime;
  DeviceRuntime made{.destroy = destroy,
                     .buffers = (c.flags & KEYWAY_HANDLE_BUFFERS) != 0 ? BufferKind::Handle : BufferKind::Pointer,
                     .cache_memory = (c.flags & KEYWAY_CACHE_MEMORY) != 0,
                     .copies_between_devices = (c.flags & KEYWAY_COPIES_BETWEEN_DEVICES) != 0};
  if (c.pow_ulps != 0) made.pow_ulps = c.pow_ulps;
  if (c.allocate != nullptr) made.allocate = allocate_with<&C::allocate>;
  if (c.copy != nullptr) made.copy = forward<&C::copy>;
  if (c.allocate_pinned != nullptr) made.allocate_pinned = allocate_with<&C::allocate_pinned>;
  if (c.copy_async != nullptr) made.copy_async = forward<&C::copy_async>;
  if (c.copy_pitched != nullptr) made.copy_pitched = copy_pitched;
  if (c.hand_over != nullptr) made.hand_over = hand_over;
  if (c.release_unused != nullptr) made.release_unused = forward<&C::release_unused>;
  if (c.device_count != nullptr) made.device_count = ask<&C::device_count, int32_t>;
  if (c.describe != nullptr) made.describe = describe;
  if (c.dtypes != nullptr) made.dtypes = dtypes;
  if (c.synchronize != nullptr) made.synchronize = forward<&C::synchronize>;
  if (c.synchronize_device != nullptr) made.synchronize_device = forward<&C::synchronize_device>;
  if (c.create_stream != nullptr) made.create_stream = ask<&C::create_stream, void*>;
  if (c.destroy_stream != nullptr) made.destroy_stream = forward<&C::destroy_stream>;
  if (c.default_stream != nullptr) made.default_stream = ask<&C::default_stream, void*>;
  if (c.record_event != nullptr) made.record_event = ask<&C::record_event, void*>;
  if (c.wait_event != nullptr) made.wait_event = forward<&C::wait_event>;
  if (c.event_is_done != nullptr) made.event_is_done = event_is_done;
  if (c.destroy_event != nullptr) made.destroy_event = forward<&C::destroy_event>;
  if (c.elapsed_ns != nullptr) made.elapsed_ns = ask<&C::elapsed_ns, int64_t>;
  return made;
}

}  // namespace

KwError* keyway_add_backend(KwLibrary* library, const KwBackend* backend, int32_t* id, const char* file, int32_t line) {
  return caught([&] {
    int32_t& to = given(id, "the output");
    const KwBackend asked = whole(backend, "the backend");
    const std::string_view name = text_of(asked.name, "the name");
    to = static_cast<int32_t>(library_of(library).backend(name, functions_for(asked), line_of(file, line)).index());
  });
}

KwError* keyway_add_runtime(KwLibrary* library, const KwRuntime* runtime, int32_t* id, const char* file, int32_t line) {
  return caught([&] {
    std::unique_ptr<void, void (*)(void*)> held(new KwRuntime(whole(runtime, "the runtime")), destroy);
    const KwRuntime& asked = runtime_in(held.get());
    int32_t& to = given(id, "the output");
    const std::string_view name = text_of(asked.name, "the name");
    Library& owner = library_of(library);
    DeviceRuntime functions = functions_for(asked);
    functions.context = held.release();
    to = static_cast<int32_t>(owner.backend(name, functions, line_of(file, line)).index());
  });
}
