#include "support/lazy_driver.h"

#include <keyway/streams.h>

#include <bit>
#include <chrono>
#include <cstring>

namespace kw = keyway;

namespace {

using Stream = LazyDriver::Stream;
using Event = LazyDriver::Event;

LazyDriver& driver_of(void* context) { return *static_cast<LazyDriver*>(context); }
Stream& stream_of(kw::Queue queue) { return *static_cast<Stream*>(queue.stream); }

void push(Stream& stream, std::function<void()> work) {
  stream.waiting.push_back(std::move(work));
  ++stream.queued;
}

void run_until(Stream& stream, size_t count) {
  while (stream.queued - stream.waiting.size() < count) {
    const std::function<void()> work = std::move(stream.waiting.front());
    stream.waiting.pop_front();
    try {
      work();
    } catch (const kw::Error&) {
      stream.failed = true;
    }
  }
}

void synchronize(void* context, kw::Queue queue) {
  ++driver_of(context).host_waits;
  run_until(stream_of(queue), stream_of(queue).queued);
  if (std::exchange(stream_of(queue).failed, false)) kw::fail(kw::ErrorCode::Backend, "The lazy device has faulted.");
}

std::optional<kw::Buffer> allocate(void* context, kw::Queue /*queue*/, size_t bytes) {
  LazyDriver& driver = driver_of(context);
  size_t used = 0;
  for (const auto& [handle, buffer] : driver.buffers) used += buffer.size();
  if (bytes > driver.capacity - used) return std::nullopt;
  void* handle = std::bit_cast<void*>(driver.buffers_made++);
  driver.buffers[handle].resize(bytes);
  using Owner = std::pair<LazyDriver*, void*>;
  const auto release = [](void* held) {
    const std::unique_ptr<Owner> owner(static_cast<Owner*>(held));
    owner->first->buffers.erase(owner->second);
  };
  return kw::Buffer{.handle = handle, .release = release, .context = new Owner(&driver, handle)};
}

void check_side(LazyDriver& driver, const kw::PitchedCopy& copy, const kw::PitchedCopy::Side& side) {
  KEYWAY_CHECK(side.row_pitch >= copy.width && side.plane_pitch % side.row_pitch == 0 &&
               side.plane_pitch >= copy.rows * side.row_pitch);
  const size_t reach = ((copy.planes - 1) * side.plane_pitch) + ((copy.rows - 1) * side.row_pitch) + copy.width;
  KEYWAY_CHECK(side.start.device.is_cpu() || side.start.offset + reach <= driver.buffers.at(side.start.handle).size());
}

void copy_pitched(void* context, kw::Queue queue, const kw::PitchedCopy& copy) {
  LazyDriver& driver = driver_of(context);
  check_side(driver, copy, copy.to);
  check_side(driver, copy, copy.from);
  ++driver.transfers;
  driver.bytes_moved += static_cast<int64_t>(copy.width * copy.rows * copy.planes);
  push(stream_of(queue), [&driver, copy] {
    for (size_t row = 0; row < copy.planes * copy.rows; ++row) {
      const auto start = [&](const kw::PitchedCopy::Side& side) {
        return driver.bytes_at(side.start) + (row / copy.rows * side.plane_pitch) + (row % copy.rows * side.row_pitch);
      };
      std::memcpy(start(copy.to), start(copy.from), copy.width);
    }
  });
  if (copy.to.start.device.is_cpu() || copy.from.start.device.is_cpu()) synchronize(context, queue);
}

void* record_event(void* context, kw::Queue queue, bool /*timed*/) {
  ++driver_of(context).live_events;
  const auto time = std::make_shared<int64_t>();
  push(stream_of(queue),
       [time] { *time = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); });
  return new Event{.stream = &stream_of(queue), .after = stream_of(queue).queued, .time = time};
}

}  // namespace

kw::DeviceRuntime LazyDriver::runtime() {
  return {
      .context = this,
      .destroy = [](void* context) { driver_of(context).destroyed = true; },
      .buffers = kw::BufferKind::Handle,
      .cache_memory = true,
      .allocate = allocate,
      .copy =
          [](void* context, kw::Queue queue, kw::Place to, kw::Place from, size_t bytes) {
            copy_pitched(context, queue, {.to = {to, bytes, bytes}, .from = {from, bytes, bytes}, .width = bytes});
          },
      .copy_pitched = copy_pitched,
      .copies_between_devices = true,
      .device_count = [](void* /*context*/) { return 2; },
      .describe =
          [](void* context, int device) {
            return kw::DeviceInfo{kw::concat("Lazy ", device), static_cast<int64_t>(driver_of(context).capacity)};
          },
      .synchronize = synchronize,
      .create_stream = [](void* context, int /*device*/) -> void* {
        ++driver_of(context).live_streams;
        return new Stream;
      },
      .destroy_stream =
          [](void* context, kw::Queue queue) {
            --driver_of(context).live_streams;
            delete &stream_of(queue);
          },
      .record_event = record_event,
      .wait_event =
          [](void* /*context*/, kw::Queue queue, void* event) {
            push(stream_of(queue),
                 [awaited = *static_cast<Event*>(event)] { run_until(*awaited.stream, awaited.after); });
          },
      .event_is_done =
          [](void* context, void* event, bool wait) {
            const Event& asked = *static_cast<Event*>(event);
            driver_of(context).host_waits += wait ? 1 : 0;
            if (wait) run_until(*asked.stream, asked.after);
            return *asked.time != 0;
          },
      .destroy_event =
          [](void* context, void* event) {
            --driver_of(context).live_events;
            delete static_cast<Event*>(event);
          },
      .elapsed_ns = [](void* /*context*/, void* start,
                       void* end) { return *static_cast<Event*>(end)->time - *static_cast<Event*>(start)->time; },
  };
}

void LazyDriver::launch(kw::Device device, std::function<void()> work) {
  push(*static_cast<Stream*>(kw::current_stream(device).handle()), std::move(work));
}

std::byte* LazyDriver::bytes_at(kw::Place place) {
  return place.device.is_cpu() ? static_cast<std::byte*>(place.handle) : buffers.at(place.handle).data() + place.offset;
}
