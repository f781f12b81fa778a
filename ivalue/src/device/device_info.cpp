#include <keyway/device_info.h>
#include <unistd.h>

#include "device/allocator.h"
#include "device/current.h"
#include "device/queues.h"

namespace keyway {

using detail::queue_index;
using detail::Runtime;
using detail::runtime_of;
using detail::with_index;

int device_count(Device type) {
  const Ref<Runtime> runtime = runtime_of(type);
  if (runtime && runtime->functions.device_count != nullptr) {
    try {
      return runtime->count();
    } catch (const Error&) {
      return 0;
    }
  }
  if (runtime && runtime->functions.set_device != nullptr)
    fail(ErrorCode::NotFound, "The backend ", type.type(), " has several devices, but does not say how many.");
  return 1;
}

DeviceInfo device_info(Device device) {
  if (device.is_cpu()) return {.memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
  device = with_index(device);
  const Ref<Runtime> runtime = runtime_of(device);
  if (!runtime) return {};
  const auto describe = runtime->functions.describe;
  const auto nothing = +[](void* /*context*/, int /*device*/) { return DeviceInfo(); };
  return runtime->call(describe != nullptr ? describe : nothing, queue_index(device));
}

DTypeSet device_dtypes(Device device) {
  device = with_index(device);
  const auto index = static_cast<size_t>(queue_index(device));
  if (const DTypeSet known = detail::known_dtypes_of(device); known != DTypeSet()) return known;
  const Ref<Runtime> runtime = runtime_of(device);
  if (!runtime || runtime->functions.dtypes == nullptr) return DTypeSet::all();
  const DTypeSet dtypes = runtime->call(runtime->functions.dtypes, queue_index(device));
  if (index < runtime->known_dtypes.size()) runtime->known_dtypes[index] = dtypes.bits();
  return dtypes;
}

double pow_error_bound(Device device) {
  const Ref<Runtime> runtime = runtime_of(device);
  return runtime ? runtime->functions.pow_ulps : 1;
}

MemoryStats memory_stats(Device device) {
  device = with_index(device);
  const Ref<Runtime> runtime = runtime_of(device);
  if (!runtime) return {};
  runtime->check_index(queue_index(device));
  const auto state = runtime->state_of(queue_index(device));
  return state ? state->stats : MemoryStats();
}

void reset_peak_memory(Device device) {
  device = with_index(device);
  const Ref<Runtime> runtime = runtime_of(device);
  if (!runtime) return;
  if (const auto state = runtime->state_of(queue_index(device))) state->stats.peak_used_bytes = state->stats.used_bytes;
}

void empty_cache(Device device) {
  device = with_index(device);
  const Ref<Runtime> runtime = runtime_of(device);
  if (!runtime) return;
  detail::refuse_in_capture(*runtime, {detail::current_queue(*runtime, device)}, "A wait");
  detail::release_cached(*runtime, queue_index(device));
  detail::release_pinned(*runtime);
  if (runtime->functions.release_unused != nullptr)
    runtime->call(runtime->functions.release_unused, queue_index(device));
}

}  // namespace keyway
