#include "allocator.h"

#include <keyway/cuda_error.h>

#include <atomic>
#include <bit>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>

#include "devices.h"
#include "streams.h"

namespace keyway::cuda {
namespace {

// Small blocks of the default stream are kept, by powers of two, so that small results cost no call to the driver.
// No other stream's are, since it may be destroyed.
constexpr size_t kSmallest = 512;
constexpr size_t kClasses = 8;
constexpr int kMostKept = 64;

struct Block {
  void* data = nullptr;
  int device = 0;
  std::atomic<cudaStream_t> stream;
  size_t size_class = 0;  // kClasses or more for a large block
  uint64_t capture = 0;   // the capture that allocated it, if one did
  Block* next = nullptr;
};

struct Shelf {
  void push(Block* block) {
    block->next = std::exchange(first, block);
    ++count;
  }
  Block* pop() { return first == nullptr ? nullptr : (--count, std::exchange(first, first->next)); }

  Block* first = nullptr;
  int count = 0;
};

struct Pool {
  std::mutex mutex;
  cudaMemPool_t handle = nullptr;
  Shelf kept[kClasses];
  Shelf parked;  // blocks whose last tensor went during a capture that may not free them
};

constinit Pool pools[kMaxDevices];

// Our own, since the default pool gives its memory back at every synchronization, and is not ours to configure.
cudaMemPool_t handle_of(int device) {
  Pool& pool = pools[device];
  const std::lock_guard lock(pool.mutex);
  if (pool.handle != nullptr) return pool.handle;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = device;
  check(cudaMemPoolCreate(&pool.handle, &properties), "create a memory pool");
  uint64_t keep = std::numeric_limits<uint64_t>::max();
  check(cudaMemPoolSetAttribute(pool.handle, cudaMemPoolAttrReleaseThreshold, &keep), "configure a memory pool");
  return pool.handle;
}

bool keep(Block* block) {
  if (block->stream != cudaStreamLegacy || block->size_class >= kClasses || block->capture != 0) return false;
  const std::lock_guard lock(pools[block->device].mutex);
  Shelf& shelf = pools[block->device].kept[block->size_class];
  if (shelf.count == kMostKept) return false;
  shelf.push(block);
  return true;
}

Block* take_kept(Queue queue, size_t size_class) {
  if (stream_of(queue) != cudaStreamLegacy || size_class >= kClasses) return nullptr;
  const std::lock_guard lock(pools[queue.device].mutex);
  return pools[queue.device].kept[size_class].pop();
}

// Hands a Buffer's block to `free`, with the block's device current.
void free_block(void* context, void (*free)(std::unique_ptr<Block>)) noexcept {
  std::unique_ptr<Block> block(static_cast<Block*>(context));
  try {
    const OnDevice guard(block->device);
    const BesideCaptures relaxed;
    free(std::move(block));
  } catch (...) {  // NOLINT(bugprone-empty-catch): the process is ending, or the device reports it at its next use
  }
}

void release(void* context) noexcept {
  if (keep(static_cast<Block*>(context))) return;
  free_block(context, [](std::unique_ptr<Block> block) {
    // A graph that freed anything but its own allocations would free it again at each launch.
    if (const uint64_t capture = capture_of(block->stream); capture != 0 && capture != block->capture) {
      Pool& pool = pools[block->device];
      const std::lock_guard lock(pool.mutex);
      return pool.parked.push(block.release());
    }
    check(cudaFreeAsync(block->data, block->stream), "free memory");
  });
}

void free_all(Shelf& shelf) {
  while (const std::unique_ptr<Block> block{shelf.pop()})
    check(cudaFreeAsync(block->data, cudaStreamLegacy), "free memory");
}

// False means out of memory. Any other failure is an error.
bool allocated(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) {
    ignore_failure(status);
    return false;
  }
  check(status, "allocate memory");
  return true;
}

std::optional<Buffer> allocate_from_pool(Queue queue, size_t bytes) {
  const auto size_class = static_cast<size_t>(std::bit_width((bytes - 1) / kSmallest));
  if (Block* kept = take_kept(queue, size_class))
    return Buffer{.handle = kept->data, .release = release, .context = kept};
  cudaStream_t stream = stream_of(queue);
  auto block = std::make_unique<Block>();
  block->device = queue.device;
  block->stream = stream;
  block->size_class = size_class;
  block->capture = capture_of(stream);
  const BesideCaptures relaxed;
  const auto ask = [&] {
    const size_t rounded = size_class < kClasses ? kSmallest << size_class : bytes;
    return allocated(cudaMallocFromPoolAsync(&block->data, rounded, handle_of(queue.device), stream));
  };
  if (!ask()) {
    if (block->capture != 0) return std::nullopt;  // a wait would end the capture
    release_memory(queue.device);
    if (!ask()) return std::nullopt;
  }
  void* data = block->data;
  return Buffer{.handle = data, .release = release, .context = block.release()};
}

// cudaFree waits for the work that uses the memory.
void release_from_cache(void* context) noexcept {
  free_block(context, [](std::unique_ptr<Block> block) { check(cudaFree(block->data), "free memory"); });
}

std::optional<Buffer> allocate_for_cache(int device, size_t bytes) {
  auto block = std::make_unique<Block>();
  block->device = device;
  const BesideCaptures relaxed;
  if (!allocated(cudaMalloc(&block->data, bytes))) return std::nullopt;
  void* data = block->data;
  return Buffer{.handle = data, .release = release_from_cache, .context = block.release()};
}

}  // namespace

bool has_pools(int device) {
  int supported = 0;
  check(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, device), "describe a device");
  return supported != 0;
}

std::optional<Buffer> allocate(Queue queue, size_t bytes) {
  return has_pools(queue.device) ? allocate_from_pool(queue, bytes) : allocate_for_cache(queue.device, bytes);
}

void open_pool(int owner, int reader) {
  if (!has_pools(owner)) return;
  cudaMemAccessDesc access{};
  access.location.type = cudaMemLocationTypeDevice;
  access.location.id = reader;
  access.flags = cudaMemAccessFlagsProtReadWrite;
  ignore_failure(cudaMemPoolSetAccess(handle_of(owner), &access, 1));
}

void move_to_stream(const Buffer& buffer, cudaStream_t stream) { static_cast<Block*>(buffer.context)->stream = stream; }

void release_memory(int device) {
  Pool& pool = pools[device];
  const std::lock_guard lock(pool.mutex);
  if (pool.handle == nullptr) return;
  const OnDevice guard(device);
  // A parked block's stream may be gone, so it is freed once all streams are idle.
  check(cudaDeviceSynchronize(), "finish the queued work");
  free_all(pool.parked);
  for (Shelf& shelf : pool.kept) free_all(shelf);
  check(cudaDeviceSynchronize(), "finish freeing memory");
  check(cudaMemPoolTrimTo(pool.handle, 0), "trim a memory pool");
}

}  // namespace keyway::cuda
