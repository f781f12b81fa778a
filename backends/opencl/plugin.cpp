// The OpenCL plugin: the driver as a DeviceRuntime. A buffer is a cl_mem, a stream an in-order cl_command_queue, and an
// event a marker on one. It uses only Keyway's public headers, so a vendor can copy it.
#include <keyway/core_kernels.h>
#include <keyway/cpu_fallback.h>
#include <keyway/device_runtime.h>
#include <keyway/plugin.h>
#include <keyway/sparse.h>

#include <array>
#include <memory>
#include <utility>

#include "kernels.h"
#include "platform.h"

namespace keyway::opencl {
namespace {

cl_mem buffer_of(Place place) { return static_cast<cl_mem>(place.handle); }

bool is_out_of_memory(cl_int status) {
  return status == CL_INVALID_BUFFER_SIZE || status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
         status == CL_OUT_OF_RESOURCES;
}

// Whether `bytes` more would be more than the device says that it has.
bool would_overfill(int device, size_t bytes) {
  const MemoryStats stats = memory_stats(concat("opencl:", device));
  const auto capacity = query<cl_ulong>(clGetDeviceInfo, device_id(device), CL_DEVICE_GLOBAL_MEM_SIZE);
  return bytes > capacity || std::cmp_greater(stats.used_bytes + stats.cached_bytes, capacity - bytes);
}

// A driver may give a buffer its memory only at its first use, and Keyway can empty its cache only if a failure comes
// here. So this moves the new buffer to its device at once. Some drivers end the process if they then find no room,
// and so it never asks for more than the device has.
std::optional<Buffer> allocate(void* /*context*/, Queue queue, size_t bytes) {
  if (would_overfill(queue.device, bytes)) return std::nullopt;
  cl_int status = CL_SUCCESS;
  cl_mem buffer = clCreateBuffer(platform().context, CL_MEM_READ_WRITE, bytes, nullptr, &status);
  cl_event moved = nullptr;
  if (status == CL_SUCCESS) {
    status = clEnqueueMigrateMemObjects(queue_of(queue.stream), 1, &buffer, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0,
                                        nullptr, &moved);
    if (status != CL_SUCCESS) clReleaseMemObject(buffer);
  }
  if (is_out_of_memory(status)) return std::nullopt;
  check(status, "allocate memory");
  watch(queue_of(queue.stream), moved);
  const auto release = [](void* context) {
    if (!is_forked()) clReleaseMemObject(static_cast<cl_mem>(context));
  };
  return Buffer{.handle = buffer, .release = release, .context = buffer};
}

void queue_copy(Queue queue, const PitchedCopy& copy) {
  const auto& [to, from, width, rows, planes] = copy;
  const std::array<size_t, 3> region = {width, rows, planes};
  const auto origin = [](const PitchedCopy::Side& side) { return std::array<size_t, 3>{side.start.offset, 0, 0}; };
  cl_command_queue on = queue_of(queue.stream);
  cl_event done = nullptr;
  cl_int status = CL_SUCCESS;
  if (to.start.device.is_cpu()) {
    status = clEnqueueReadBufferRect(on, buffer_of(from.start), CL_FALSE, origin(from).data(), origin(to).data(),
                                     region.data(), from.row_pitch, from.plane_pitch, to.row_pitch, to.plane_pitch,
                                     to.start.handle, 0, nullptr, &done);
  } else if (from.start.device.is_cpu()) {
    status = clEnqueueWriteBufferRect(on, buffer_of(to.start), CL_FALSE, origin(to).data(), origin(from).data(),
                                      region.data(), to.row_pitch, to.plane_pitch, from.row_pitch, from.plane_pitch,
                                      from.start.handle, 0, nullptr, &done);
  } else if (rows == 1 && planes == 1) {
    status = clEnqueueCopyBuffer(on, buffer_of(from.start), buffer_of(to.start), from.start.offset, to.start.offset,
                                 width, 0, nullptr, &done);
  } else {
    status = clEnqueueCopyBufferRect(on, buffer_of(from.start), buffer_of(to.start), origin(from).data(),
                                     origin(to).data(), region.data(), from.row_pitch, from.plane_pitch, to.row_pitch,
                                     to.plane_pitch, 0, nullptr, &done);
  }
  check(status, "copy memory");
  watch(on, done);
}

void copy_pitched(void* /*context*/, Queue queue, const PitchedCopy& copy) {
  queue_copy(queue, copy);
  if (copy.to.start.device.is_cpu() || copy.from.start.device.is_cpu()) finish(queue_of(queue.stream));
}

PitchedCopy one_row(Place to, Place from, size_t bytes) {
  return {.to = {to, bytes, bytes}, .from = {from, bytes, bytes}, .width = bytes};
}

void copy(void* context, Queue queue, Place to, Place from, size_t bytes) {
  copy_pitched(context, queue, one_row(to, from, bytes));
}

void copy_async(void* /*context*/, Queue queue, Place to, Place from, size_t bytes) {
  queue_copy(queue, one_row(to, from, bytes));
}

DeviceInfo describe(void* /*context*/, int device) {
  return {.name = query_text(clGetDeviceInfo, device_id(device), CL_DEVICE_NAME),
          .memory_bytes = query<int64_t>(clGetDeviceInfo, device_id(device), CL_DEVICE_GLOBAL_MEM_SIZE)};
}

DTypeSet dtypes(void* /*context*/, int device) {
  using enum DType;
  DTypeSet has = {Bool, UInt8, UInt16, UInt32, UInt64, Int8, Int16, Int32, Int64, Float32};
  const std::string extensions = query_text(clGetDeviceInfo, device_id(device), CL_DEVICE_EXTENSIONS);
  if (extensions.find("cl_khr_fp16") != std::string::npos) has.add(Float16);
  if (extensions.find("cl_khr_fp64") != std::string::npos) has.add(Float64);
  return has;
}

void* create_stream(void* /*context*/, int device) {
  cl_int status = CL_SUCCESS;
  cl_command_queue made =
      clCreateCommandQueue(platform().context, device_id(device), CL_QUEUE_PROFILING_ENABLE, &status);
  check(status, "create a queue");
  return made;
}

// OpenCL has no function that pins memory, but drivers pin a buffer that is allocated on the host and then mapped. It
// is mapped on a queue of its own, so that this waits for no other work.
std::optional<Buffer> allocate_pinned(void* context, int device, size_t bytes) {
  struct Mapping {
    ~Mapping() {
      if (is_forked()) return;
      if (address != nullptr) clEnqueueUnmapMemObject(queue, buffer, address, 0, nullptr, nullptr);
      if (queue != nullptr) clFinish(queue);
      if (buffer != nullptr) clReleaseMemObject(buffer);
    }
    cl_command_queue queue = nullptr;
    cl_mem buffer = nullptr;
    void* address = nullptr;
  };
  static auto* const kQueue = static_cast<cl_command_queue>(create_stream(context, device));
  auto mapping = std::make_unique<Mapping>();
  mapping->queue = queue_of(kQueue);
  cl_int status = CL_SUCCESS;
  mapping->buffer = clCreateBuffer(platform().context, CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, &status);
  if (status != CL_SUCCESS) return std::nullopt;
  mapping->address = clEnqueueMapBuffer(kQueue, mapping->buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0,
                                        nullptr, nullptr, &status);
  if (status != CL_SUCCESS) return std::nullopt;
  void* address = mapping->address;
  return Buffer{.handle = address,
                .release = [](void* held) { delete static_cast<Mapping*>(held); },
                .context = mapping.release()};
}

void destroy_stream(void* /*context*/, Queue queue) {
  if (!is_forked()) clReleaseCommandQueue(queue_of(queue.stream));
}

void destroy_event(void* /*context*/, void* event) {
  if (!is_forked()) clReleaseEvent(event_of(event));
}

void* record_event(void* /*context*/, Queue queue, bool /*timed*/) {
  cl_event event = nullptr;
  check(clEnqueueMarkerWithWaitList(queue_of(queue.stream), 0, nullptr, &event), "record an event");
  clFlush(queue_of(queue.stream));  // or another queue could wait for it for ever
  return event;
}

void wait_event(void* /*context*/, Queue queue, void* event) {
  cl_event awaited = event_of(event);
  cl_event done = nullptr;
  check(clEnqueueBarrierWithWaitList(queue_of(queue.stream), 1, &awaited, &done), "make a queue wait");
  watch(queue_of(queue.stream), done);
}

bool event_is_done(void* /*context*/, void* event, bool wait) {
  cl_event asked = event_of(event);
  if (wait) check(clWaitForEvents(1, &asked), "run the work before an event");
  const auto status = query<cl_int>(clGetEventInfo, asked, CL_EVENT_COMMAND_EXECUTION_STATUS);
  check(status, "run the work before an event");
  return status == CL_COMPLETE;
}

int64_t elapsed_ns(void* /*context*/, void* start, void* end) {
  return query<int64_t>(clGetEventProfilingInfo, event_of(end), CL_PROFILING_COMMAND_END) -
         query<int64_t>(clGetEventProfilingInfo, event_of(start), CL_PROFILING_COMMAND_END);
}

constexpr DeviceRuntime kRuntime = {
    .buffers = BufferKind::Handle,
    .cache_memory = true,
    .allocate = allocate,
    .copy = copy,
    .copy_pitched = copy_pitched,
    .copies_between_devices = true,
    .device_count = [](void* /*context*/) { return static_cast<int>(platform().devices.size()); },
    .describe = describe,
    .dtypes = dtypes,
    .pow_ulps = 16,  // all that OpenCL promises
    .synchronize = [](void* /*context*/, Queue queue) { finish(queue_of(queue.stream)); },
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .record_event = record_event,
    .wait_event = wait_event,
    .event_is_done = event_is_done,
    .destroy_event = destroy_event,
    .elapsed_ns = elapsed_ns,
    .allocate_pinned = allocate_pinned,
    .copy_async = copy_async,
};

void register_all(Library& library) {
  const TensorTypeId id = library.backend("OpenCL", kRuntime);
  impl_core_kernels<Loops>(library, id, {.when = has_few_dims});
  impl_copy(library, id, convert, {.when = has_few_dims});
  register_cpu_fallback(library, id);
  register_sparse_backend(library, "SparseOpenCL", id);
}

}  // namespace
}  // namespace keyway::opencl

KEYWAY_PLUGIN(opencl, library) { keyway::opencl::register_all(library); }
