// What a Trace has recorded.
#pragma once

#include <keyway/operator.h>
#include <keyway/streams.h>
#include <keyway/trace.h>

#include <map>
#include <mutex>
#include <utility>

namespace keyway {

namespace detail {

// The events on a stream just before and just after a call.
struct Markers {
  Stream stream;
  Event before;
  std::optional<Event> after;
};

}  // namespace detail

struct Trace::Record {
  struct Total {
    int64_t calls = 0;
    int64_t fell_back = 0;
    int64_t total_ns = 0;
    int64_t self_ns = 0;     // outside the calls that it made, and not waiting
    int64_t waiting_ns = 0;  // for a device to end the work of earlier calls
    int64_t device_ns = 0;
  };
  // A call whose markers have not been read yet.
  struct Marked {
    TraceEvent call;
    int64_t self_ns;
    detail::Markers markers;
  };

  size_t max_events;
  const Trace* owner;
  int64_t start_ns;

  static constinit std::mutex mutex;  // for the rest of every Record, and for the list of live ones
  int64_t thread;                     // the one whose own Trace this is, or 0
  std::vector<TracedCall> events;
  std::vector<Marked> marked;
  std::vector<DeviceSpan> spans;
  int64_t dropped = 0;
  std::map<std::pair<std::string, size_t>, Total> totals;  // by operator and the backend's index
};

namespace detail {

int64_t now_ns();

// These are in device_times.cpp. The first two return nothing if the call's device has no timed events, or they fail.
std::optional<Markers> mark_before(Args args);
void mark_after(std::optional<Markers>& markers) noexcept;
// Turns the marked calls into spans, and adds them to the totals.
void read_markers(Trace::Record& record);

// These are in trace_text.cpp.
std::string summary_of(const Trace::Record& record);
std::string chrome_json_of(const Trace& trace);

}  // namespace detail
}  // namespace keyway
