// Questions about devices: how many there are, what they can do, and how much memory Keyway holds on them.
// A Device with no index means the calling thread's current one.
#pragma once

#include <keyway/device.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace keyway {

class DTypeSet {
 public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) add(dtype);
  }
  // Bit N is the DType whose number is N.
  static constexpr DTypeSet from_bits(uint64_t bits) {
    DTypeSet set;
    set.bits_ = bits & ((uint64_t{1} << kAllDTypeCount) - 1);
    return set;
  }
  static constexpr DTypeSet all() { return from_bits(~uint64_t{0}); }

  constexpr uint64_t bits() const { return bits_; }
  constexpr bool has(DType dtype) const { return ((bits_ >> static_cast<unsigned>(dtype)) & 1U) != 0; }
  constexpr bool has_all(DTypeSet other) const { return (other.bits_ & ~bits_) == 0; }
  constexpr void add(DType dtype) { bits_ |= uint64_t{1} << static_cast<unsigned>(dtype); }

  friend constexpr bool operator==(DTypeSet, DTypeSet) = default;

 private:
  uint64_t bits_ = 0;
};

// What a backend does not say is empty or 0.
struct DeviceInfo {
  std::string name;
  int64_t memory_bytes = 0;
};

// In bytes of the driver's buffers, which the cache rounds up by at most an eighth, and to at least 512.
struct MemoryStats {
  int64_t used_bytes = 0;       // behind tensors
  int64_t peak_used_bytes = 0;  // the most there has been since reset_peak_memory
  int64_t cached_bytes = 0;     // kept for later tensors
  int64_t allocations = 0;      // that succeeded
  int64_t cache_hits = 0;       // those of the allocations that the cache served
  int64_t retries = 0;          // how often the driver was asked again, after the cache was emptied
};

// One for each dense backend, with no index: the CPU, Meta, and then the others as they were declared.
KEYWAY_API std::vector<Device> device_types();
// How many devices of that type there are: 0 if the driver is missing or fails. An error if the backend has several
// devices but does not count them.
KEYWAY_API int device_count(Device type);
// The calling thread's, of that type. It begins as number 0, and a DeviceGuard changes it.
KEYWAY_API Device current_device(Device type);

// An error if there is no such device, which says why.
KEYWAY_API DeviceInfo device_info(Device device);
// The dtypes that its backend's kernels take. It can hold tensors of the others too.
KEYWAY_API DTypeSet device_dtypes(Device device);
// The most by which its floating pow may be wrong, in units in the last place.
KEYWAY_API double pow_error_bound(Device device);

// All zeros on the CPU, and for a backend that gave DeviceFunctions.
KEYWAY_API MemoryStats memory_stats(Device device);
KEYWAY_API void reset_peak_memory(Device device);
// Waits for the device as synchronize does, and gives the memory that no tensor uses back to the driver.
KEYWAY_API void empty_cache(Device device);

}  // namespace keyway
