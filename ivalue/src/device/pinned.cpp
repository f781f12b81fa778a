#include "device/pinned.h"

#include <keyway/detail/fork.h>
#include <keyway/pinned.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "device/addresses.h"
#include "device/current.h"
#include "device/queues.h"

namespace keyway {

struct detail::PinnedBlock {
  // The end of the latest copy on one queue that uses the block.
  struct Use {
    Queue queue;
    void* event;
  };

  PinnedBlock(Runtime& runtime, size_t bytes) : runtime(runtime), bytes(bytes) {}
  PinnedBlock(const PinnedBlock&) = delete;
  PinnedBlock& operator=(const PinnedBlock&) = delete;
  ~PinnedBlock() {
    is_unused(true);
    if (buffer.release != nullptr) buffer.release(buffer.context);
  }

  // Forgets the copies that have ended, and returns whether those are all. Only the block's one owner may ask.
  bool is_unused(bool wait) noexcept {
    std::erase_if(uses, [&](const Use& use) {
      try {
        if (!runtime.call_on(use.queue.device, runtime.functions.event_is_done, use.event, wait)) return false;
      } catch (...) {  // NOLINT(bugprone-empty-catch): the copy has failed, which a wait for its stream reports
      }
      runtime.destroy_on(use.queue.device, runtime.functions.destroy_event, use.event);
      return true;
    });
    return uses.empty();
  }

  Runtime& runtime;
  size_t bytes;
  Buffer buffer;
  std::vector<Use> uses;
  Ref<Runtime> holder;  // set only while a storage has the block, so that the pool does not keep its runtime alive
};

namespace {

using detail::PinnedBlock;
using detail::Runtime;

constexpr size_t kLeastPinnedBytes = 4096;
// Staging pins no more once the pool has this much.
constexpr size_t kStagingBytes = size_t{64} << 20U;

constinit std::mutex pinned_mutex;  // for every pool, and for the uses of a block that a storage has
[[maybe_unused]] const bool kPinnedForkSafe = detail::hold_across_fork<pinned_mutex>();

size_t pinned_size_for(size_t bytes) { return std::bit_ceil(std::max(bytes, kLeastPinnedBytes)); }

void give_to_pool(std::unique_ptr<PinnedBlock> block, bool is_oldest = false) noexcept try {
  const std::lock_guard lock(pinned_mutex);
  detail::PinnedPool& pool = block->runtime.pinned;
  std::deque<PinnedBlock*>& blocks = pool.idle[block->bytes];
  blocks.insert(is_oldest ? blocks.begin() : blocks.end(), block.get());
  pool.idle_bytes += block.release()->bytes;
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the block is freed instead
}

// Returns null if that would take a new block, and the pool's blocks and it would have more than `limit` bytes.
std::unique_ptr<PinnedBlock> take_pinned(Runtime& runtime, int device, size_t needed, size_t limit) {
  if (runtime.functions.allocate_pinned == nullptr) return nullptr;
  const size_t bytes = pinned_size_for(needed);
  std::unique_ptr<PinnedBlock> block;
  bool has_room = false;
  {
    const std::lock_guard lock(pinned_mutex);
    has_room = runtime.pinned.idle_bytes + bytes <= limit;
    if (std::deque<PinnedBlock*>& blocks = runtime.pinned.idle[bytes]; !blocks.empty()) {
      block.reset(blocks.front());
      blocks.pop_front();
      runtime.pinned.idle_bytes -= bytes;
    }
  }
  if (block && block->is_unused(false)) return block;
  if (block) give_to_pool(std::move(block), true);
  if (!has_room) return nullptr;
  block = std::make_unique<PinnedBlock>(runtime, bytes);
  const std::optional<Buffer> buffer = runtime.call(runtime.functions.allocate_pinned, device, bytes);
  if (!buffer) return nullptr;
  block->buffer = *buffer;
  return block;
}

void queue_pinned_copy(PinnedBlock& block, Queue queue, Place to, Place from, size_t bytes) {
  Runtime& runtime = block.runtime;
  runtime.call(runtime.functions.copy_async, queue, to, from, bytes);
  void* earlier = nullptr;
  try {
    void* event = runtime.call(runtime.functions.record_event, queue, false);
    const std::lock_guard lock(pinned_mutex);
    const auto same = std::ranges::find(block.uses, queue, &PinnedBlock::Use::queue);
    if (same == block.uses.end()) return block.uses.push_back({.queue = queue, .event = event});
    earlier = std::exchange(same->event, event);
  } catch (...) {
    runtime.call(runtime.functions.synchronize, queue);  // since nothing else would protect the block
    throw;
  }
  runtime.destroy_on(queue.device, runtime.functions.destroy_event, earlier);
}

void release_to_pool(void* context) {
  std::unique_ptr<PinnedBlock> block(static_cast<PinnedBlock*>(context));
  const Ref<Runtime> runtime = std::move(block->holder);  // dropped last, since that may end the pool
  give_to_pool(std::move(block));
}

PinnedBlock* pinned_block_of(const Tensor& tensor, const Runtime* runtime) {
  if (!tensor.has_storage() || tensor.storage()->memory().release != release_to_pool) return nullptr;
  auto* block = static_cast<PinnedBlock*>(tensor.storage()->memory().context);
  return &block->runtime == runtime ? block : nullptr;
}

}  // namespace

bool detail::copy_by_staging(Runtime& runtime, Queue queue, Place to, const void* from, size_t bytes) {
  std::unique_ptr<PinnedBlock> block = take_pinned(runtime, queue.device, bytes, kStagingBytes);
  if (!block) return false;
  std::memcpy(block->buffer.handle, from, bytes);
  queue_pinned_copy(*block, queue, to, {.handle = block->buffer.handle}, bytes);
  give_to_pool(std::move(block));
  return true;
}

void detail::release_pinned(Runtime& runtime) noexcept {
  std::map<size_t, std::deque<PinnedBlock*>> idle;
  {
    const std::lock_guard lock(pinned_mutex);
    idle.swap(runtime.pinned.idle);
    runtime.pinned.idle_bytes = 0;
  }
  for (const auto& [bytes, blocks] : idle) std::ranges::for_each(blocks, std::default_delete<PinnedBlock>());
}

Tensor empty_pinned(ListRef<int64_t> sizes, DType dtype, Device device) {
  Geometry geometry{.sizes = sizes, .strides = contiguous_strides(sizes)};
  const auto bytes = static_cast<size_t>(storage_bytes(geometry, dtype));
  device = detail::with_index(device);
  Ref<Runtime> runtime = detail::runtime_of(device);
  std::unique_ptr<PinnedBlock> block =
      runtime ? take_pinned(*runtime, detail::queue_index(device), bytes, SIZE_MAX) : nullptr;
  if (!block) return Tensor::allocate(std::move(geometry), dtype);
  Tensor tensor = Tensor::wrap({.data = block->buffer.handle, .release = release_to_pool, .context = block.get()},
                               std::move(geometry), dtype);
  block.release()->holder = std::move(runtime);
  return tensor;
}

bool is_pinned(const Tensor& tensor, Device device) {
  return pinned_block_of(tensor, detail::runtime_of(device).get()) != nullptr;
}

Event copy_async(const Tensor& to, const Tensor& from) {
  const auto refuse = [&](ErrorCode code, const char* problem) {
    fail(code, "copy_async: it cannot copy ", describe(from), " to ", describe(to), ": ", problem);
  };
  const Tensor& on_host = to.device().is_cpu() ? to : from;
  const Device device = (to.device().is_cpu() ? from : to).device();
  if (!on_host.device().is_cpu() || device.is_cpu() || device.is_meta())
    refuse(ErrorCode::DeviceMismatch, "one must be on the CPU, and the other on a device.");
  if (to.sizes() != from.sizes() || to.dtype() != from.dtype() || !to.is_contiguous() || !from.is_contiguous())
    refuse(ErrorCode::InvalidArgument, "they must be contiguous, and have the same shape and dtype. Use copy_.");
  if (to.is_read_only()) refuse(ErrorCode::InvalidArgument, "the destination is read-only.");
  if (to.type_set() != to.backend() || from.type_set() != from.backend())
    refuse(ErrorCode::InvalidArgument, "one carries a layer, which would not see the copy. Use copy_.");

  const auto bytes = static_cast<size_t>(to.numel() * to.element_size());
  const Ref<Runtime> runtime = detail::runtime_of(device);
  if (PinnedBlock* block = pinned_block_of(on_host, runtime.get()); block != nullptr && bytes != 0) {
    const Queue queue = detail::current_queue(*runtime, device);
    detail::refuse_in_capture(*runtime, {queue}, "A copy to or from the host");
    queue_pinned_copy(*block, queue, place_of(to), place_of(from), bytes);
  } else {
    copy_bytes(to.raw_data(), to.device(), from.raw_data(), from.device(), bytes);
  }
  to.storage()->bump_version();
  return current_stream(device).record();
}

}  // namespace keyway
