// Lets a host serve the memory of CPU tensors from an allocator of its own, such as an engine's arena.
#pragma once

#include <keyway/storage.h>

#include <cstddef>

namespace keyway {

// A source of memory for CPU tensors. Derive from it, and install it with set_cpu_allocator or a CpuAllocatorGuard.
// Keyway never owns or deletes an allocator.
class KEYWAY_API CpuAllocator {
 public:
  // Returns `bytes` of host memory, which Keyway takes over. `bytes` is never 0. Memory that is not aligned to 16 bytes
  // is an error, and loops are fastest with 64. Null data means out of memory. `release` may be null, if the memory
  // stays valid for as long as any tensor uses it. Tensors that this function makes itself get Keyway's own memory.
  virtual Memory allocate(size_t bytes) = 0;

 protected:
  CpuAllocator() = default;
  CpuAllocator(const CpuAllocator&) = default;
  CpuAllocator& operator=(const CpuAllocator&) = default;
  ~CpuAllocator() = default;
};

// Makes `allocator` serve every thread that has no CpuAllocatorGuard, so it must be thread-safe. Null brings back
// Keyway's own. Returns the one that it replaces, which must live until the calls in flight on other threads are done.
KEYWAY_API CpuAllocator* set_cpu_allocator(CpuAllocator* allocator) noexcept;

// Makes `allocator` serve the calling thread, and no other, until the end of the scope. Null means Keyway's own.
// Guards nest.
class KEYWAY_API CpuAllocatorGuard {
 public:
  // Installs `allocator` for the calling thread. The guard borrows it, so it must outlive the guard.
  [[nodiscard]] explicit CpuAllocatorGuard(CpuAllocator* allocator) noexcept;
  CpuAllocatorGuard(const CpuAllocatorGuard&) = delete;
  CpuAllocatorGuard& operator=(const CpuAllocatorGuard&) = delete;
  ~CpuAllocatorGuard();

 private:
  CpuAllocator* allocator_;
  CpuAllocator* const* outer_;
};

}  // namespace keyway
