// Questions about devices: how many there are, what they can do, and how much memory Keyway holds on them.
// A Device with no index means the calling thread's current one.
#pragma once

#include <keyway/device.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace keyway {

// A set of dtypes, held by value in one word.
class DTypeSet {
 public:
  // The empty set.
  constexpr DTypeSet() = default;
  // The set of the listed dtypes.
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) add(dtype);
  }
  // Makes a set from a mask, in which bit N is the DType whose number is N. Bits that are no dtype's are dropped.
  static constexpr DTypeSet from_bits(uint64_t bits) {
    DTypeSet set;
    set.bits_ = bits & ((uint64_t{1} << kAllDTypeCount) - 1);
    return set;
  }
  // The set of every dtype, the storage dtypes included.
  static constexpr DTypeSet all() { return from_bits(~uint64_t{0}); }

  // The set as a mask, in which bit N is the DType whose number is N.
  constexpr uint64_t bits() const { return bits_; }
  // Whether `dtype` is in the set.
  constexpr bool has(DType dtype) const { return ((bits_ >> static_cast<unsigned>(dtype)) & 1U) != 0; }
  // Whether every dtype of `other` is in the set.
  constexpr bool has_all(DTypeSet other) const { return (other.bits_ & ~bits_) == 0; }
  // Puts `dtype` in the set.
  constexpr void add(DType dtype) { bits_ |= uint64_t{1} << static_cast<unsigned>(dtype); }

  friend constexpr bool operator==(DTypeSet, DTypeSet) = default;

 private:
  uint64_t bits_ = 0;
};

// A description of one device, as device_info returns it. What a backend does not say is empty or 0.
struct DeviceInfo {
  // The device's name for people to read, or empty.
  std::string name;
  // The device's total memory, or 0 if it is unknown.
  int64_t memory_bytes = 0;
};

// What Keyway has allocated on one device, as memory_stats returns it. Sizes are those of the driver's buffers, which
// the cache rounds up by at most an eighth, and to at least 512 bytes.
struct MemoryStats {
  // The bytes that tensors hold now.
  int64_t used_bytes = 0;
  // The most that `used_bytes` has been since reset_peak_memory.
  int64_t peak_used_bytes = 0;
  // The bytes that the cache keeps for later tensors.
  int64_t cached_bytes = 0;
  // How many allocations have succeeded.
  int64_t allocations = 0;
  // How many of the allocations the cache served.
  int64_t cache_hits = 0;
  // How often the driver was out of memory and was asked again, after the cache was emptied.
  int64_t retries = 0;
};

// Returns one Device, with no index, for each dense backend: the CPU, Meta, and then the others as they were declared.
KEYWAY_API std::vector<Device> device_types();
// Returns how many devices of that type there are: 0 if the driver is missing or fails. It is an error if the backend
// is not loaded, or has several devices but does not count them.
KEYWAY_API int device_count(Device type);
// Returns the calling thread's current device of that type. It begins as number 0, and a DeviceGuard changes it. The
// result has no index where the backend has one device.
KEYWAY_API Device current_device(Device type);

// Returns the name and the memory size of `device`. If there is no such device, the error says why.
KEYWAY_API DeviceInfo device_info(Device device);
// Returns the dtypes that the backend's kernels take on `device`, or all of them if the backend does not say. The
// device can hold tensors of the others too.
KEYWAY_API DTypeSet device_dtypes(Device device);
// Returns the most by which floating pow on `device` may be wrong, in units in the last place.
KEYWAY_API double pow_error_bound(Device device);

// Returns a snapshot of what Keyway has allocated on `device`. It is all zeros on the CPU and Meta, and for a backend
// that gave DeviceFunctions.
KEYWAY_API MemoryStats memory_stats(Device device);
// Sets the device's `MemoryStats::peak_used_bytes` to the bytes in use now.
KEYWAY_API void reset_peak_memory(Device device);
// Waits for the device as synchronize does, and gives the memory that no tensor uses back to the driver.
KEYWAY_API void empty_cache(Device device);

}  // namespace keyway
