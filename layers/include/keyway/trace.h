// The layer Trace, which records each call.
#pragma once

#include <keyway/device.h>
#include <keyway/thread_state.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace keyway {

// One operator call that a Trace recorded, timed on the host.
struct TraceEvent {
  // The operator's full name.
  std::string op;
  // The arguments as text: shapes, dtypes and numbers. Long lists are cut short.
  std::string arguments;
  // The backend that the call chose.
  TensorTypeId backend;
  // How many recorded calls its thread was inside.
  int64_t depth = 0;
  // The operating system's number for the calling thread, as `gettid` gives it.
  int64_t thread = 0;
  // When the call began, in nanoseconds since the trace began.
  int64_t start_ns = 0;
  // The nanoseconds until the call ended, nested calls included. Work that it queued on a device may end later.
  int64_t duration_ns = 0;
  // Whether the call ended with an exception.
  bool threw = false;
};

// A TraceEvent, with whether the call fell back.
struct TracedCall : TraceEvent {
  // Whether the call's own work went through the CPU, for want of a kernel on its backend. fallback_counts counts it.
  bool fell_back = false;
};

// The part of a stream's time that one call took: from when the work queued before it had ended, to when its own had.
struct DeviceSpan {
  // The operator's full name.
  std::string op;
  // The arguments as text, as in TraceEvent::arguments.
  std::string arguments;
  // The device on which the work was queued.
  Device device;
  // The stream on which the work was queued, as Stream::handle() gives it. The span does not keep it alive.
  const void* stream = nullptr;
  // How many recorded calls the calling thread was inside.
  int64_t depth = 0;
  // When the stream reached the call's work, in nanoseconds since the trace began.
  int64_t start_ns = 0;
  // The nanoseconds that the stream took from reaching the call's work to ending it.
  int64_t duration_ns = 0;
};

// Records the calls of the thread that makes it, until the end of the scope. It also records any thread that has the
// layer included but no Trace of its own, as parallel_for's workers do. Its functions are safe beside those calls.
class KEYWAY_API Trace {
 public:
  // Starts recording, and includes the layer Trace on this thread. Calls past the first `max_events` are only added to
  // the summary.
  explicit Trace(size_t max_events = 100'000);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  // Records no call that begins later. What it has recorded can still be read.
  void stop() noexcept;

  // Returns a copy of the recorded calls that have ended, in the order in which they began.
  std::vector<TraceEvent> events() const;
  // As events(), with whether each fell back.
  std::vector<TracedCall> calls() const;
  // The number of calls that are in the summary but not in events(), because they came after `max_events` others.
  int64_t dropped() const;

  // These three wait for the devices to do the work of those calls.

  // Returns a span for each of events() whose backend has timed events, unless its work failed, in the order in which
  // they began. It waits for the devices to do the work of those calls.
  std::vector<DeviceSpan> device_spans() const;
  // Returns a table of calls and times with a row for each operator and backend, the slowest first. It waits for the
  // devices to do the work of the recorded calls.
  std::string summary() const;
  // Returns the events and device spans in Chrome's trace format, which Perfetto opens. It waits for the devices to do
  // the work of the recorded calls.
  std::string chrome_json() const;

  struct Record;

 private:
  std::shared_ptr<Record> record_;
  IncludeGuard guard_;
};

namespace detail {

// For Python, whose traces belong to a context and not to a thread. After leave_thread, a Trace no longer counts as its
// thread's own. It is the own Trace of any thread on which a TraceChoice names it.
KEYWAY_API void leave_thread(const Trace& trace);
class KEYWAY_API TraceChoice {
 public:
  explicit TraceChoice(std::vector<const Trace*> traces);
  TraceChoice(const TraceChoice&) = delete;
  TraceChoice& operator=(const TraceChoice&) = delete;
  ~TraceChoice();

 private:
  std::vector<const Trace*> traces_;
  const std::vector<const Trace*>* outer_;
};

}  // namespace detail

}  // namespace keyway
