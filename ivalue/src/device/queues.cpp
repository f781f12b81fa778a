#include "device/queues.h"

#include <algorithm>
#include <exception>

namespace keyway::detail {

void* take_stream(Runtime& runtime, int device) {
  {
    const std::lock_guard lock(device_mutex);
    if (const auto found = runtime.devices.find(device);
        found != runtime.devices.end() && !found->second.idle_streams.empty()) {
      void* idle = found->second.idle_streams.back();
      found->second.idle_streams.pop_back();
      return idle;
    }
  }
  void* stream = runtime.call(runtime.functions.create_stream, device);
  try {
    const std::lock_guard lock(device_mutex);
    DeviceState& state = runtime.devices[device];
    state.idle_streams.reserve(state.streams.size() + 1);
    return state.streams.emplace_back(stream);
  } catch (...) {
    destroy_stream(runtime, {.device = device, .stream = stream});
    throw;
  }
}

Queue default_queue(Runtime& runtime, int device) {
  const DeviceRuntime& functions = runtime.functions;
  if (functions.default_stream != nullptr) return {device, runtime.call(functions.default_stream, device)};
  if (functions.create_stream == nullptr) return {device, nullptr};
  {
    const std::lock_guard lock(device_mutex);
    if (const auto found = runtime.devices.find(device); found != runtime.devices.end()) {
      if (const std::optional<void*> known = found->second.default_stream) return {device, *known};
    }
  }
  void* made = take_stream(runtime, device);
  const std::lock_guard lock(device_mutex);
  DeviceState& state = runtime.devices[device];
  if (state.default_stream) state.idle_streams.push_back(made);  // another thread came first
  return {device, state.default_stream.emplace(state.default_stream.value_or(made))};
}

bool is_lasting(Runtime& runtime, Queue queue) {
  {
    const std::lock_guard lock(device_mutex);
    if (std::ranges::count(runtime.devices[queue.device].streams, queue.stream) != 0) return true;
  }
  return queue == default_queue(runtime, queue.device);
}

void order_after(Runtime& runtime, Queue waiter, Queue source) {
  const DeviceRuntime& functions = runtime.functions;
  if (waiter == source || functions.synchronize == nullptr) return;
  if (functions.record_event == nullptr) return runtime.call(functions.synchronize, source);
  void* event = runtime.call(functions.record_event, source, false);
  try {
    runtime.call(functions.wait_event, waiter, event);
  } catch (...) {
    functions.destroy_event(functions.context, event);
    throw;
  }
  functions.destroy_event(functions.context, event);
}

bool is_captured(Runtime& runtime, Queue queue) {
  return runtime.functions.is_captured != nullptr && runtime.call(runtime.functions.is_captured, queue);
}

void refuse_in_capture(Runtime& runtime, Queue waiter, Queue source, const char* work) {
  if (waiter == source || !(is_captured(runtime, waiter) || is_captured(runtime, source))) return;
  fail(ErrorCode::InvalidArgument, work, " cannot be captured in a graph, since it ties one stream to another. ",
       "Do it before the capture begins, or after it ends.");
}

void wait_for_device(Runtime& runtime, int device) {
  const DeviceRuntime& functions = runtime.functions;
  runtime.check_index(device);
  if (functions.synchronize_device != nullptr) {
    runtime.call(functions.synchronize_device, device);
    return throw_kept_failure(runtime, device);
  }
  if (functions.synchronize == nullptr) return;
  const Queue first = default_queue(runtime, device);
  std::vector<void*> streams;
  {
    const std::lock_guard lock(device_mutex);
    streams = runtime.devices[device].streams;
  }
  if (std::ranges::count(streams, first.stream) == 0) streams.push_back(first.stream);
  std::exception_ptr failure;
  for (void* stream : streams) {
    try {
      runtime.call(functions.synchronize, Queue{.device = device, .stream = stream});
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
  throw_kept_failure(runtime, device);
}

void throw_kept_failure(Runtime& runtime, int device) {
  std::exception_ptr failure;
  {
    const std::lock_guard lock(device_mutex);
    if (const auto found = runtime.devices.find(device); found != runtime.devices.end())
      failure.swap(found->second.failure);
  }
  if (failure) std::rethrow_exception(failure);
}

void destroy_stream(Runtime& runtime, Queue queue) noexcept {
  try {
    runtime.call(runtime.functions.destroy_stream, queue);
  } catch (...) {  // NOLINT(bugprone-empty-catch): its device could not be made current, as when the process is ending
  }
}

}  // namespace keyway::detail
