// Copies of bytes to, from and between devices.
#include <keyway/buffer.h>

#include <cstring>

#include "device/addresses.h"
#include "device/current.h"
#include "device/queues.h"

namespace keyway {
namespace {

constexpr const char* kHostCopy = "A copy to or from the host";

void copy_through_host(void* to, Device to_device, const void* from, Device from_device, size_t bytes) {
  const auto host = make_ref<Storage>(static_cast<int64_t>(bytes), Device());
  copy_bytes(host->data(), Device(), from, from_device, bytes);
  copy_bytes(to, to_device, host->data(), Device(), bytes);
}

}  // namespace

void copy_bytes(void* to, Device to_device, const void* from, Device from_device, size_t bytes) {
  if (bytes == 0 || to_device.is_meta()) return;
  if (from_device.is_meta())
    fail_unnamed(ErrorCode::InvalidArgument, "Cannot copy from meta to ", to_device, ": it has no values.");
  if (to_device.is_cpu() && from_device.is_cpu()) return void(std::memmove(to, from, bytes));

  to_device = detail::with_index(to_device);
  from_device = detail::with_index(from_device);
  const Device device = to_device.is_cpu() ? from_device : to_device;
  const Ref<detail::Runtime> runtime = detail::runtime_of(device);
  const bool between = !from_device.is_cpu() && from_device != device;
  if (between && (from_device.type() != device.type() || !runtime->functions.copies_between_devices))
    return copy_through_host(to, to_device, from, from_device, bytes);

  const auto place = [&](const void* address, Device on) {
    return detail::place_in(on.is_cpu() ? nullptr : runtime.get(), address, on);
  };
  const Queue queue = detail::current_queue(*runtime, device);
  const Queue source = between ? detail::current_queue(*runtime, from_device) : queue;
  if (to_device != from_device)
    detail::refuse_in_capture(*runtime, {queue, source}, between ? "A copy between devices" : kHostCopy);
  if (from_device.is_cpu() && detail::copy_by_staging(*runtime, queue, place(to, to_device), from, bytes)) return;
  detail::order_after(*runtime, queue, source);
  runtime->call(runtime->functions.copy, queue, place(to, to_device), place(from, from_device), bytes);
  detail::order_after(*runtime, source, queue);  // which may otherwise overwrite or free what is being read
}

bool detail::has_pitched_copy(Device device) {
  const Ref<Runtime> runtime = runtime_of(device);
  return runtime && runtime->functions.copy_pitched != nullptr;
}

void detail::copy_pitched(const PitchedCopy& copy) {
  const Device device = copy.to.start.device.is_cpu() ? copy.from.start.device : copy.to.start.device;
  const Ref<Runtime> runtime = runtime_of(device);
  if (runtime->functions.copy_pitched == nullptr) fail_unloaded(device);  // another backend has just taken its place
  const Queue queue = current_queue(*runtime, device);
  if (copy.to.start.device != copy.from.start.device) refuse_in_capture(*runtime, {queue}, kHostCopy);
  runtime->call(runtime->functions.copy_pitched, queue, copy);
}

}  // namespace keyway
