// What a Trace has recorded.
#pragma once

#include <keyway/trace.h>

#include <map>
#include <mutex>
#include <utility>

namespace keyway {

struct Trace::Record {
  struct Total {
    int64_t calls = 0;
    int64_t total_ns = 0;
    int64_t self_ns = 0;  // outside the calls that it made
  };

  size_t max_events;
  int64_t thread;
  int64_t start_ns;

  static constinit std::mutex mutex;  // for the rest of every Record, and for the list of live ones
  std::vector<TraceEvent> events;
  int64_t dropped = 0;
  std::map<std::pair<std::string, size_t>, Total> totals;  // by operator and the backend's index
};

namespace detail {

// trace_text.cpp
std::string summary_of(const Trace::Record& record);
std::string chrome_json_of(const Trace& trace);

}  // namespace detail
}  // namespace keyway
