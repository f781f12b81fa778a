#include <cuda.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "simulator.h"

using simulator::note;
using simulator::state;

namespace {

std::string name_of(cudaStream_t stream) {
  const std::string device = std::to_string(state().device) + ":";
  if (stream == nullptr) return device + "per-thread";
  return device + std::to_string(stream == cudaStreamLegacy ? 0 : reinterpret_cast<uintptr_t>(stream));
}

void use_context(int device) {
  state().device = device;
  state().thread_has_context = state().context_made[device] = true;
}

bool is_forbidden() { return state().captured != nullptr && state().mode != cudaStreamCaptureModeRelaxed; }

cudaError_t done(const std::string& what, cudaStream_t stream = cudaStreamLegacy) {
  note(what, stream);
  return cudaSuccess;
}

cudaError_t allocate(void** data, size_t bytes, const char* what, cudaStream_t stream) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  size_t left = state().capacity;
  for (const auto& [block, size] : state().live_blocks) left -= size;
  if (bytes > left) return cudaErrorMemoryAllocation;
  *data = std::malloc(bytes);
  state().live_blocks[*data] = bytes;
  return done(what, stream);
}

cudaError_t release(void* data, const char* what, cudaStream_t stream) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  note(what, stream);
  state().live_blocks.erase(data);
  std::free(data);
  return cudaSuccess;
}

cudaError_t copy_later(void* to, const void* from, size_t bytes, const std::string& what, cudaStream_t stream) {
  note(what, stream);
  state().pending_copy = [=] { std::memcpy(to, from, bytes); };
  return cudaSuccess;
}

}  // namespace

simulator::State& simulator::state() {
  static auto* const kState = new State;
  ++kState->calls;
  return *kState;
}

void simulator::note(const std::string& what, cudaStream_t stream) {
  if (const std::function<void()> copy = std::exchange(state().pending_copy, nullptr)) copy();
  use_context(state().device);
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
  return use_context(device), cudaSuccess;
}

// A device's primary context is the device's index plus 1.
CUresult cuDeviceGet(CUdevice* device, int index) {
  return *device = index, index < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  state().context_made[device] = true;
  return *context = std::bit_cast<CUcontext>(intptr_t{device} + 1), CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = std::bit_cast<CUcontext>(state().thread_has_context ? intptr_t{state().device} + 1 : 0);
  return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext context) {
  state().thread_has_context = context != nullptr;
  state().device = context != nullptr ? static_cast<int>(std::bit_cast<intptr_t>(context)) - 1 : 0;
  return CUDA_SUCCESS;
}
CUresult cuMemHostAlloc(void** data, size_t bytes, unsigned flags) {
  if (!state().has_pinned_memory) return CUDA_ERROR_OUT_OF_MEMORY;
  if (is_forbidden() || flags != CU_MEMHOSTALLOC_PORTABLE) return CUDA_ERROR_NOT_PERMITTED;
  return *data = std::malloc(bytes), CUDA_SUCCESS;
}
CUresult cuMemFreeHost(void* data) { return std::free(data), CUDA_SUCCESS; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {.name = "Simulated GPU", .totalGlobalMem = simulator::kDeviceBytes};
  return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (attribute != cudaDevAttrMemoryPoolsSupported) return cudaErrorInvalidValue;
  return *value = state().has_pools[device] ? 1 : 0, cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() {
  return state().captured != nullptr ? cudaErrorStreamCaptureUnsupported : done("sync-device");
}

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
cudaError_t cudaEventQuery(cudaEvent_t /*event*/) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  return state().busy ? cudaErrorNotReady : cudaSuccess;
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return is_forbidden() ? cudaErrorStreamCaptureUnsupported : done("await " + event->place + " from");
}
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (is_forbidden()) return cudaErrorStreamCaptureUnsupported;
  *milliseconds = static_cast<float>(end->steps - start->steps);  // each step takes a millisecond
  return cudaSuccess;
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  static uintptr_t next = 100;
  *stream = std::bit_cast<cudaStream_t>(next++);
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return done("destroy", stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return is_forbidden() ? cudaErrorStreamCaptureUnsupported : done("sync", stream);
}
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* /*graph*/, const cudaGraphNode_t** /*nodes*/,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edges*/,
#endif
                                     size_t* /*count*/) {
  if (stream == cudaStreamLegacy && state().capture_blocks_legacy) return cudaErrorStreamCaptureImplicit;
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
  if (!state().has_pools[properties->location.id]) return cudaErrorNotSupported;
  *pool = reinterpret_cast<cudaMemPool_t>(&devices[properties->location.id]);
  return cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*name*/, void* /*value*/) {
  return cudaSuccess;
}
cudaError_t cudaMemPoolSetAccess(cudaMemPool_t /*pool*/, const cudaMemAccessDesc* /*access*/, size_t /*count*/) {
  return state().pool_opened = true, cudaSuccess;
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, size_t /*keep*/) { return done("trim"); }
cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  if (*reinterpret_cast<int*>(pool) != state().device) return cudaErrorInvalidValue;
  return allocate(data, bytes, "allocate", stream);
}
cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) { return release(data, "free", stream); }
cudaError_t cudaMalloc(void** data, size_t bytes) { return allocate(data, bytes, "allocate-now", cudaStreamLegacy); }
cudaError_t cudaFree(void* data) { return release(data, "free-now", cudaStreamLegacy); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  return copy_later(to, from, bytes, "copy", stream);
}
cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int from_device, size_t bytes,
                                cudaStream_t stream) {
  return copy_later(to, from, state().pool_opened ? 0 : bytes, "copy from " + std::to_string(from_device) + " on",
                    stream);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  note("clear", stream);
  std::memset(to, value, bytes);
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming)
