// A stand-in for the CUDA runtime, with two devices. Work runs at once on the host, and each step is logged.
#pragma once

#include <cuda_runtime_api.h>

#include <string>
#include <vector>

namespace simulator {

inline constexpr size_t kDeviceBytes = size_t{1} << 32U;

struct State {
  std::vector<std::string> log;  // such as "launch 1:7": what, then the device and the stream
  int device = 0;
  int64_t calls = 0;
  int64_t live_blocks = 0;
  cudaStream_t captured = nullptr;
  uint64_t capture_id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  bool busy = false;  // no event is done yet
  const void* pinned = nullptr;
  cudaError_t next_launch = cudaSuccess;
};

State& state();
void note(const std::string& what, cudaStream_t stream);

}  // namespace simulator
