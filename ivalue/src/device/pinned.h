// The pinned host memory of a backend that has some.
#pragma once

#include <keyway/device_runtime.h>

#include <deque>
#include <map>
#include <memory>

namespace keyway::detail {

class Runtime;
struct PinnedBlock;

// The blocks that no tensor holds, by their size and then oldest first. A copy may still be using one. They are kept
// because a driver takes long to pin memory, and may wait for the device to free it.
struct PinnedPool {
  std::map<size_t, std::deque<PinnedBlock*>> idle;
  size_t idle_bytes = 0;
};

// Queues a copy from any host memory by way of a pinned block, so that the host need not wait for it. Returns false,
// and does nothing, if the backend has no block to spare.
bool copy_by_staging(Runtime& runtime, Queue queue, Place to, const void* from, size_t bytes);
// Waits for the copies that use the pool's blocks, and gives those back to the driver.
void release_pinned(Runtime& runtime) noexcept;

}  // namespace keyway::detail
