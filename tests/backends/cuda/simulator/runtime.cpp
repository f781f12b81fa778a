#include <bit>
#include <cstdlib>
#include <cstring>

#include "simulator.h"

using simulator::note;
using simulator::state;

namespace {

std::string name_of(cudaStream_t stream) {
  return std::to_string(state().device) + ":" + std::to_string(reinterpret_cast<uintptr_t>(stream));
}

bool is_forbidden() { return state().captured != nullptr && state().mode != cudaStreamCaptureModeRelaxed; }

cudaError_t done(const std::string& what, cudaStream_t stream) {
  note(what, stream);
  return cudaSuccess;
}

}  // namespace

simulator::State& simulator::state() {
  static auto* const kState = new State;
  ++kState->calls;
  return *kState;
}

void simulator::note(const std::string& what, cudaStream_t stream) {
  state().log.push_back(what + " " + name_of(stream));
}

// NOLINTBEGIN(readability-identifier-naming): the runtime fixes these names
struct CUevent_st {
  std::string place;
  int64_t steps = 0;  // in the log when it was recorded
};

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "simulated"; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "a simulated failure"; }

cudaError_t cudaGetDeviceCount(int* count) { return *count = 2, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = state().device, cudaSuccess; }
cudaError_t cudaSetDevice(int device) {
  if (device >= 2) return cudaErrorInvalidDevice;
  return state().device = device, cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {.name = "Simulated GPU", .totalGlobalMem = simulator::kDeviceBytes};
  return cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() { return done("sync-device", nullptr); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return *event = new CUevent_st, cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *event = {.place = name_of(stream), .steps = std::ssize(state().log)};
  return cudaSuccess;
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return done("after " + event->place + " comes", stream);
}
cudaError_t cudaEventQuery(cudaEvent_t /*event*/) { return state().busy ? cudaErrorNotReady : cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return done("await " + event->place + " from", nullptr); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = static_cast<float>(end->steps - start->steps);  // each step takes a millisecond
  return cudaSuccess;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  static uintptr_t next = 100;
  *stream = std::bit_cast<cudaStream_t>(next++);
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return done("destroy", stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return done("sync", stream); }
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* /*graph*/, const cudaGraphNode_t** /*nodes*/,
                                     const cudaGraphEdgeData** /*edges*/, size_t* /*count*/) {
  *status =
      stream != nullptr && stream == state().captured ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  *id = state().capture_id;
  return cudaSuccess;
}
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return std::swap(*mode, state().mode), cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  static int devices[] = {0, 1};
  *pool = reinterpret_cast<cudaMemPool_t>(&devices[properties->location.id]);
  return cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*name*/, void* /*value*/) {
  return cudaSuccess;
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, size_t /*keep*/) { return done("trim", nullptr); }
cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  if (*reinterpret_cast<int*>(pool) != state().device) return cudaErrorInvalidValue;
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  if (bytes > simulator::kDeviceBytes) return cudaErrorMemoryAllocation;
  *data = std::malloc(bytes);
  ++state().live_blocks;
  return done("allocate", stream);
}
cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  std::free(data);
  --state().live_blocks;
  return done("free", stream);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  attributes->type = pointer == state().pinned ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
  return cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  std::memcpy(to, from, bytes);
  return done("copy", stream);
}
cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int from_device, size_t bytes,
                                cudaStream_t stream) {
  std::memcpy(to, from, bytes);
  return done("copy from " + std::to_string(from_device) + " on", stream);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  std::memset(to, value, bytes);
  return done("clear", stream);
}
// NOLINTEND(readability-identifier-naming)
