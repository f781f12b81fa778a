// A stand-in for the CUDA runtime, with two devices. Work runs on the host, and each step is logged.
// Where CUDA's documents allow several behaviours, it has the least convenient: a null stream is the per-thread one,
// and a copy reads its source only when the next step comes. It also has a fault that one driver is reported to have:
// once a pool has been opened to another GPU, a copy between GPUs writes nothing.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace simulator {

inline constexpr size_t kDeviceBytes = size_t{1} << 32U;

struct State {
  std::vector<std::string>
      log;  // such as "launch 1:7": what, then the device and the stream, with 0 for the legacy one
  int device = 0;
  bool thread_has_context = false;  // until it has, its device is 0
  bool context_made[2] = {};        // for each device
  int64_t calls = 0;
  std::map<void*, size_t> live_blocks;  // with their bytes
  size_t capacity = kDeviceBytes;       // of both devices together
  bool has_pools[2] = {true, true};
  bool has_pinned_memory = false;
  bool pool_opened = false;
  cudaStream_t captured = nullptr;
  bool capture_blocks_legacy = false;  // the captured stream is one that the legacy stream waits for
  uint64_t capture_id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  bool busy = false;  // no event is done yet
  cudaError_t next_launch = cudaSuccess;
  int64_t threads = 0;      // of the last launch
  size_t shared_bytes = 0;  // of the last launch of teams
  std::function<void()> pending_copy;
};

State& state();
// Finishes the step before, and logs this one.
void note(const std::string& what, cudaStream_t stream);

}  // namespace simulator
