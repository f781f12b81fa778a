// Lets a host serve the memory of CPU tensors from an allocator of its own, such as an engine's arena.
#pragma once

#include <keyway/storage.h>

#include <cstddef>

namespace keyway {

class KEYWAY_API CpuAllocator {
 public:
  // Returns `bytes` of host memory, which is never 0. It must be aligned to 16 bytes, and loops are fastest with 64.
  // Null data means out of memory. `release` may be null, if the memory stays valid for as long as any tensor uses it.
  // Tensors that this function makes itself get Keyway's own memory.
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
  [[nodiscard]] explicit CpuAllocatorGuard(CpuAllocator* allocator) noexcept;
  CpuAllocatorGuard(const CpuAllocatorGuard&) = delete;
  CpuAllocatorGuard& operator=(const CpuAllocatorGuard&) = delete;
  ~CpuAllocatorGuard();

 private:
  CpuAllocator* allocator_;
  CpuAllocator* const* outer_;
};

}  // namespace keyway
