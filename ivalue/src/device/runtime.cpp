#include "device/runtime.h"

#include <keyway/detail/fork.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <tuple>

#include "device/allocator.h"
#include "device/current.h"

namespace keyway::detail {

constinit std::array<std::atomic<Runtime*>, kMaxTypeIds> loaded_runtimes{};

namespace {

constinit std::mutex records_mutex;  // for the list, and for each record's count of registrations
[[maybe_unused]] const bool kForkSafe = hold_across_fork<records_mutex>();
constinit Runtime* first_record = nullptr;

template <class... Pointers>
uint32_t hash_of(Pointers... pointers) {
  uint64_t hash = 0;
  ((hash = (std::rotl(hash, 32) ^ reinterpret_cast<uintptr_t>(pointers)) * 0x9e3779b97f4a7c15), ...);
  return std::max(static_cast<uint32_t>(hash >> 32U), 1U);
}

void check_required(std::string_view name, bool allocates, bool copies, bool gets_device, bool sets_device) {
  if (!allocates || !copies) {
    fail(ErrorCode::Registration, "the dense backend '", name, "' has no ", allocates ? "copy" : "allocate",
         " function. It needs both allocate and copy.");
  }
  if (gets_device != sets_device)
    fail(ErrorCode::Registration, "the backend '", name, "' needs both current_device and set_device, or neither.");
}

void check_functions(std::string_view name, const DeviceRuntime& f) {
  check_required(name, f.allocate != nullptr, f.copy != nullptr, f.current_device != nullptr, f.set_device != nullptr);
  const auto require = [&](bool holds, const char* what) {
    if (!holds) fail(ErrorCode::Registration, "the backend '", name, "' needs ", what, ".");
  };
  const bool streams = f.create_stream != nullptr;
  const bool events = f.record_event != nullptr;
  require(f.set_device == nullptr || f.device_count != nullptr, "device_count, since it has set_device");
  require(streams == (f.destroy_stream != nullptr), "both create_stream and destroy_stream, or neither");
  require(events == (f.wait_event != nullptr) && events == (f.event_is_done != nullptr) &&
              events == (f.destroy_event != nullptr),
          "all of record_event, wait_event, event_is_done and destroy_event, or none");
  require(events || f.elapsed_ns == nullptr, "record_event, since it has elapsed_ns");
  require(f.synchronize != nullptr ||
              !(streams || events || f.default_stream != nullptr || f.synchronize_device != nullptr),
          "synchronize, since it has streams, events or synchronize_device");
  require((f.allocate_pinned != nullptr) == (f.copy_async != nullptr),
          "both allocate_pinned and copy_async, or neither");
  require(events || f.copy_async == nullptr, "record_event, since it has copy_async");
  require(f.pow_ulps >= 0, "a pow_ulps of 0 or more");
}

// Wraps a DeviceFunctions as a DeviceRuntime. Allocation is left out: a storage keeps the backend's own Memory, which
// the backend may look at.
DeviceRuntime adapters_of(DeviceFunctions& functions) {
  return {.context = &functions,
          .copy =
              [](void* context, Queue /*queue*/, Place to, Place from, size_t bytes) {
                static_cast<DeviceFunctions*>(context)->copy(to.handle, to.device, from.handle, from.device, bytes);
              },
          .copies_between_devices = true,
          .current_device = functions.current_device,
          .set_device = functions.set_device};
}

}  // namespace

Ref<Runtime> Runtime::make(TensorTypeId type, std::string_view name, const DeviceRuntime& functions) {
  check_functions(name, functions);
  const std::lock_guard lock(records_mutex);
  Runtime* runtime = nullptr;
  for (Runtime* each = first_record; each != nullptr; each = each->next_) {
    if (each->adapted) continue;
    if (each->registrations_ == 0) {
      runtime = each;
    } else if (each->type == type && each->functions == functions && each->try_retain()) {
      ++each->registrations_;
      return Ref<Runtime>::adopt(each);
    }
  }
  if (runtime == nullptr) {
    runtime = new Runtime;
    runtime->next_ = std::exchange(first_record, runtime);
  }
  runtime->registrations_ = 1;
  runtime->type = type;
  runtime->functions = functions;
  runtime->driver = hash_of(functions.context, functions.allocate, functions.copy, functions.dtypes);
  runtime->count_ = -1;
  std::ranges::fill(runtime->known_dtypes, functions.dtypes != nullptr ? 0 : DTypeSet::all().bits());
  runtime->uses_ = 1;
  return Ref<Runtime>::adopt(runtime);
}

Ref<Runtime> Runtime::make(TensorTypeId type, std::string_view name, const DeviceFunctions& functions) {
  const auto fields = [](const DeviceFunctions& f) {
    return std::tie(f.allocate, f.copy, f.current_device, f.set_device);
  };
  check_required(name, functions.allocate != nullptr, functions.copy != nullptr, functions.current_device != nullptr,
                 functions.set_device != nullptr);
  const std::lock_guard lock(records_mutex);
  for (Runtime* each = first_record; each != nullptr; each = each->next_) {
    if (each->type == type && each->adapted && fields(*each->adapted) == fields(functions))
      return Ref<Runtime>::adopt(each);
  }
  auto* runtime = new Runtime;
  runtime->type = type;
  runtime->functions = adapters_of(runtime->adapted.emplace(functions));
  std::ranges::fill(runtime->known_dtypes, DTypeSet::all().bits());
  runtime->driver = hash_of(functions.allocate, functions.copy);
  runtime->next_ = std::exchange(first_record, runtime);
  return Ref<Runtime>::adopt(runtime);
}

void Runtime::retain() noexcept {
  if (!adapted) uses_.fetch_add(1, std::memory_order_relaxed);
}

void Runtime::release() noexcept {
  if (!adapted && uses_.fetch_sub(1) == 1) end();
}

bool Runtime::try_retain() noexcept {
  if (adapted) return true;
  uint32_t uses = uses_.load();
  while (uses != 0 && !uses_.compare_exchange_weak(uses, uses + 1)) {
  }
  return uses != 0;
}

void Runtime::end() noexcept {
  release_pinned(*this);
  for (const auto& [index, state] : devices | std::views::join) {
    try {
      release_cached(*this, index);
    } catch (...) {  // NOLINT(bugprone-empty-catch): nobody is left to tell
    }
    for (void* stream : state.streams) destroy_on(index, functions.destroy_stream, Queue{index, stream});
  }
  for (auto& states : devices) states.clear();
  for (int i = 0; functions.destroy != nullptr && i < registrations_; ++i) functions.destroy(functions.context);
  const std::lock_guard lock(records_mutex);
  registrations_ = 0;
}

int Runtime::count() {
  if (count_.load(std::memory_order_relaxed) < 0) count_ = std::max(functions.device_count(functions.context), 0);
  return count_.load(std::memory_order_relaxed);
}

void Runtime::check_index(int index) {
  if (functions.set_device != nullptr || functions.device_count == nullptr || index < count()) return;
  fail(ErrorCode::InvalidArgument, "There is no device ", Device(type, index), ": the number of ", Device(type),
       " devices is ", count(), ".");
}

void set_runtime(TensorTypeId type, Runtime* runtime) noexcept {
  loaded_runtimes[type.index()].store(runtime);
  set_device_selector(type, runtime != nullptr ? &runtime->functions : nullptr);
}

Ref<Runtime> find_runtime(TensorTypeId type) noexcept {
  while (Runtime* runtime = loaded_runtimes[type.index()].load()) {
    if (!runtime->try_retain()) continue;
    // Meanwhile the record may have ended, and been given to another backend.
    Ref<Runtime> held = Ref<Runtime>::adopt(runtime);
    if (loaded_runtimes[type.index()].load() == runtime) return held;
  }
  return {};
}

Ref<Runtime> runtime_of(Device device) {
  if (device.is_cpu() || device.is_meta()) return {};
  Ref<Runtime> runtime = find_runtime(device.type());
  if (!runtime) fail_unloaded(device);
  note_use(device.type());
  return runtime;
}

uint32_t loaded_driver(TensorTypeId type) noexcept {
  const Runtime* runtime = loaded_runtimes[type.index()].load();
  return runtime != nullptr ? runtime->driver.load() : 0;
}

void check_driver(Device device, uint32_t driver) {
  const uint32_t loaded = loaded_driver(device.type());
  if (driver == loaded || driver == 0 || loaded == 0) return;
  fail_unnamed(ErrorCode::Unloaded, "This tensor on ", device,
               " cannot be used: the backend that made it was unloaded, and another has taken its name.");
}

void fail_unloaded(Device device) {
  fail(ErrorCode::Unloaded, "The device ", device,
       " cannot be used: the library that provides it was unloaded, or was never loaded.");
}

}  // namespace keyway::detail
