// Reading a struct that begins with its own size, which an older or a newer header may have compiled.
#pragma once

#include <keyway/c_api.h>
#include <keyway/c_devices.h>
#include <keyway/device_runtime.h>
#include <keyway/plugin.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>

namespace keyway::detail {

// The size that T had when it was first released: the end of what was then its last field. These never change.
// A struct that has not been released yet has only its present size.
template <class T>
inline constexpr size_t kFirstSize = sizeof(T);
template <>
inline constexpr size_t kFirstSize<PluginInfo> = offsetof(PluginInfo, entry_point) + sizeof(void (*)());
template <>
inline constexpr size_t kFirstSize<KwPlugin> = offsetof(KwPlugin, entry_point) + sizeof(void (*)());
template <>
inline constexpr size_t kFirstSize<KwKernel> = offsetof(KwKernel, rank) + sizeof(int64_t);
template <>
inline constexpr size_t kFirstSize<KwBackend> = offsetof(KwBackend, set_device) + sizeof(void (*)());
template <>
inline constexpr size_t kFirstSize<DeviceRuntime> = offsetof(DeviceRuntime, elapsed_ns) + sizeof(void (*)());
template <>
inline constexpr size_t kFirstSize<KwRuntime> = offsetof(KwRuntime, elapsed_ns) + sizeof(void (*)());

// Copies a struct that begins with its size into today's layout. The fields that an older struct lacks are zero, and
// those that a newer one adds are left out. It returns nothing if the struct is shorter than any release's.
template <class T>
std::optional<T> read_sized(const T& given) {
  if (given.size < kFirstSize<T>) return std::nullopt;
  T copy{};
  std::memcpy(static_cast<void*>(&copy), &given, std::min<size_t>(given.size, sizeof copy));
  return copy;
}

}  // namespace keyway::detail
