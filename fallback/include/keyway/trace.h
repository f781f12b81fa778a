// The layer Trace, which records each call.
#pragma once

#include <keyway/device.h>
#include <keyway/thread_state.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace keyway {

struct TraceEvent {
  std::string op;
  std::string arguments;  // shapes, dtypes and numbers; long ones are cut short
  TensorTypeId backend;   // the one that the call chose
  int64_t depth = 0;      // how many recorded calls its thread was inside
  int64_t thread = 0;
  int64_t start_ns = 0;  // since the trace began
  int64_t duration_ns = 0;
  bool threw = false;
};

// The part of a stream's time that one call took: from when the work queued before it had ended, to when its own had.
struct DeviceSpan {
  std::string op;
  std::string arguments;
  Device device;
  const void* stream = nullptr;  // as Stream::handle()
  int64_t depth = 0;
  int64_t start_ns = 0;  // since the trace began
  int64_t duration_ns = 0;
};

// Records the calls of the thread that makes it, until the end of the scope. It also records any thread that has the
// layer included but no Trace of its own, as parallel_for's workers do. Its functions are safe beside those calls.
class KEYWAY_API Trace {
 public:
  // Calls past `max_events` are only added to the summary.
  explicit Trace(size_t max_events = 100'000);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  // Records no call that begins later. What it has recorded can still be read.
  void stop() noexcept;

  // The calls that have ended, in the order in which they began.
  std::vector<TraceEvent> events() const;
  int64_t dropped() const;

  // These three wait for the devices to do the work of those calls.

  // For each of events() whose backend has timed events, unless its work failed. In the order in which they began.
  std::vector<DeviceSpan> device_spans() const;
  // A table with a row for each operator and backend, the slowest first.
  std::string summary() const;
  // In Chrome's trace format, which Perfetto opens.
  std::string chrome_json() const;

  struct Record;

 private:
  std::shared_ptr<Record> record_;
  IncludeGuard guard_;
};

}  // namespace keyway
