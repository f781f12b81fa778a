// The ABI's functions for devices and streams. Its accelerator is Keyway's CUDA backend.
#include <absl/strings/numbers.h>
#include <keyway/device_info.h>
#include <keyway/streams.h>

#include <bit>
#include <mutex>

#include "host_abi.h"

namespace keyway::pytorch {
namespace {

// An index of -1 means the current one.
Device gpu(int32_t index) { return to_device({.index = index, .type = abi().cuda}); }

Stream stream_from(void* handle, int32_t index) {
  const Device device = current_stream(gpu(index)).device();
  return handle != nullptr ? Stream::wrap(device, handle) : Stream::default_on(device);
}

// As in PyTorch, a few streams of each GPU are given out in turn, and last for the process.
void* stream_from_pool(int32_t index) {
  constexpr size_t kStreamsInPool = 32;
  static constinit std::mutex mutex;
  static auto* const kPools = new std::map<int, std::vector<Stream>>;
  const Device device = current_stream(gpu(index)).device();
  const std::lock_guard lock(mutex);
  std::vector<Stream>& pool = (*kPools)[device.index()];
  if (pool.size() < kStreamsInPool) return pool.emplace_back(Stream::create(device)).handle();
  std::ranges::rotate(pool, pool.begin() + 1);
  return pool.back().handle();
}

int32_t parse_device(std::string_view text, uint32_t* type) {
  const std::string_view name = text.substr(0, text.find(':'));
  const auto number = reinterpret_cast<int32_t (*)()>(look_up(concat("aoti_torch_device_type_", name).c_str()));
  int32_t index = -1;
  if (number == nullptr ||
      (name != text && (!absl::SimpleAtoi(std::string(text.substr(name.size() + 1)), &index) || index < 0)))
    fail(ErrorCode::InvalidArgument, "'", text, "' is not one of PyTorch's devices.");
  *type = static_cast<uint32_t>(number());
  return index;
}

void add_guards(HostFunctions& functions) {
  using Guard = std::optional<DeviceGuard>;
  for (const char* kind : {"device", "cuda"}) {
    functions.add(concat("aoti_torch_create_", kind, "_guard"),
                  [](int32_t index) { return index >= 0 ? new Guard(std::in_place, gpu(index)) : new Guard; });
    functions.add(concat("aoti_torch_", kind, "_guard_set_index"),
                  [](Guard* guard, int32_t index) { guard->emplace(gpu(index)); });
    functions.add(concat("aoti_torch_delete_", kind, "_guard"), [](Guard* guard) { delete guard; });
  }
  struct Guards {
    DeviceGuard device;
    StreamGuard stream;
  };
  functions.add("aoti_torch_create_cuda_stream_guard", [](void* stream, int32_t index) {
    return new Guards{DeviceGuard(gpu(index)), StreamGuard(stream_from(stream, index))};
  });
  functions.add("aoti_torch_delete_cuda_stream_guard", [](Guards* guards) { delete guards; });
}

}  // namespace

void add_stream_functions(HostFunctions& functions) {
  add_guards(functions);
  functions.add("torch_parse_device_string", [](const char* text, uint32_t* type) { return parse_device(text, type); });
  functions.add("aoti_torch_get_current_device_index",
                [] { return static_cast<int32_t>(current_device(gpu(-1)).index()); });
  functions.add("aoti_torch_synchronize_device", [](int32_t index) { synchronize(gpu(index)); });

  functions.add("aoti_torch_get_current_cuda_stream",
                [](int32_t index) { return current_stream(gpu(index)).handle(); });
  functions.add("torch_set_current_cuda_stream",
                [](void* stream, int32_t index) { set_current_stream(stream_from(stream, index)); });
  functions.add("torch_get_cuda_stream_from_pool",
                [](bool /*is_urgent*/, int32_t index) { return stream_from_pool(index); });
  functions.add("torch_cuda_stream_synchronize",
                [](void* stream, int32_t index) { stream_from(stream, index).synchronize(); });
  functions.add("aoti_torch_get_current_stream", [](int32_t index) { return new Stream(current_stream(gpu(index))); });
  functions.add("aoti_torch_stream_id", [](Stream* stream) { return std::bit_cast<int64_t>(stream->handle()); });
  functions.add("torch_stream_native_handle", [](Stream* stream) { return stream->handle(); });
  functions.add("aoti_torch_delete_stream", [](Stream* stream) { delete stream; });

  functions.add("torch_c10_cuda_check_msg", [](int32_t status, const char* file, const char* /*function*/,
                                               uint32_t line, bool /*assertions*/) {
    return status != 0 ? strdup(concat("CUDA error ", status, " at ", file, ":", line, ".").c_str()) : nullptr;
  });
  functions.add_plain("torch_c10_cuda_free_error_msg", +[](char* message) { std::free(message); });
}

}  // namespace keyway::pytorch
