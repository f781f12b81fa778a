// Where and how a tensor lives: Device, Layout and TensorOptions.
#pragma once

#include <keyway/dtype.h>
#include <keyway/type_id.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

enum class Layout : uint8_t { Strided, Sparse, Opaque };

namespace detail {
struct IdTable;
}

// A device type, named by its dense backend's id, and an index if that backend has several devices.
class KEYWAY_API Device {
 public:
  // The CPU.
  constexpr Device() = default;
  explicit Device(TensorTypeId type, int index = -1);
  // "cpu", "cuda", "cuda:1". A device is called as its backend is, in any case.
  Device(std::string_view text);
  Device(const char* text) : Device(std::string_view(text)) {}
  Device(const std::string& text) : Device(std::string_view(text)) {}

  constexpr TensorTypeId type() const { return type_; }
  // -1 where the backend has one device. On a backend with several it means the current one; a tensor's device
  // always has its real index.
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return type_ == kCPU; }
  constexpr bool is_meta() const { return type_ == kMeta; }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  friend struct detail::IdTable;

  TensorTypeId type_;
  int16_t index_ = -1;
};

// The backend that holds tensors of `layout` on this type of device. An error if there is none.
KEYWAY_API TensorTypeId backend_for(Device device, Layout layout);

// Makes a device current until the end of the scope. Does nothing where the backend has one device.
class KEYWAY_API DeviceGuard {
 public:
  explicit DeviceGuard(Device device);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  void (*restore_)(int) = nullptr;
  int previous_ = 0;
};

// The calling thread's current device on each backend that has several and has been used. A backend that has not, or
// whose driver fails, is left out, so that asking never starts a driver.
KEYWAY_API std::vector<Device> current_devices();

// A dtype, a device and a layout, each of which may be left unset. Unset, they read as float32, CPU and Strided.
class TensorOptions {
 public:
  constexpr TensorOptions() = default;
  constexpr TensorOptions(DType dtype) : dtype_(dtype), has_dtype_(true) {}
  constexpr TensorOptions(Device device) : device_(device), has_device_(true) {}

  [[nodiscard]] constexpr TensorOptions dtype(DType dtype) const {
    TensorOptions changed = *this;
    changed.dtype_ = dtype;
    changed.has_dtype_ = true;
    return changed;
  }
  [[nodiscard]] constexpr TensorOptions device(Device device) const {
    TensorOptions changed = *this;
    changed.device_ = device;
    changed.has_device_ = true;
    return changed;
  }
  [[nodiscard]] constexpr TensorOptions layout(Layout layout) const {
    TensorOptions changed = *this;
    changed.layout_ = layout;
    changed.has_layout_ = true;
    return changed;
  }

  constexpr DType dtype() const { return dtype_; }
  constexpr Device device() const { return device_; }
  constexpr Layout layout() const { return layout_; }
  constexpr bool has_dtype() const { return has_dtype_; }
  constexpr bool has_device() const { return has_device_; }
  constexpr bool has_layout() const { return has_layout_; }

  // The backend that these options ask for, or nothing if they leave it open.
  TensorTypeSet type_set() const {
    if (layout_ != Layout::Strided) return backend_for(device_, layout_);
    return has_device_ ? TensorTypeSet(device_.type()) : TensorTypeSet();
  }

  friend constexpr bool operator==(TensorOptions, TensorOptions) = default;

 private:
  Device device_;
  DType dtype_ = DType::Float32;
  Layout layout_ = Layout::Strided;
  bool has_dtype_ : 1 = false;
  bool has_device_ : 1 = false;
  bool has_layout_ : 1 = false;
};

static_assert(sizeof(TensorOptions) <= 8, "TensorOptions must fit in an IValue's payload");

KEYWAY_API std::string_view to_string(Layout layout);
KEYWAY_API std::string to_string(Device device);
KEYWAY_API std::string to_string(TensorOptions options);

}  // namespace keyway
