// A trace as a table, and as JSON.
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <keyway/error.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "trace/trace_record.h"

namespace keyway {
namespace {

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char letter : text) {
    const bool special = letter == '"' || letter == '\\' || static_cast<uint8_t>(letter) < ' ';
    json += special ? absl::StrFormat("\\u%04x", letter) : std::string(1, letter);
  }
  return json + '"';
}

std::string microseconds(int64_t nanoseconds) {
  return absl::StrFormat("%.3f", static_cast<double>(nanoseconds) / 1000);
}

// Writes a TraceEvent or a DeviceSpan as JSON. Its "args" and the object itself are left open.
template <class Span>
std::string json_span(const Span& span, std::string_view category, int64_t track) {
  return concat(R"({"ph":"X","name":)", json_string(span.op), R"(,"cat":)", json_string(category), R"(,"pid":)",
                getpid(), R"(,"tid":)", track, R"(,"ts":)", microseconds(span.start_ns), R"(,"dur":)",
                microseconds(span.duration_ns), R"(,"args":{"arguments":)", json_string(span.arguments));
}

}  // namespace

std::string detail::summary_of(const Trace::Record& record) {
  const std::lock_guard lock(Trace::Record::mutex);
  std::vector<std::pair<std::pair<std::string, size_t>, Trace::Record::Total>> rows(record.totals.begin(),
                                                                                    record.totals.end());
  std::ranges::sort(rows, std::greater(),
                    [](const auto& row) { return std::max(row.second.self_ns, row.second.device_ns); });
  int width = 8;
  for (const auto& [key, total] : rows) width = std::max(width, static_cast<int>(key.first.size()));
  const auto line = [&](const std::string& op, const std::string& backend, const std::string& calls,
                        const std::array<std::string, 4>& times) {
    return absl::StrFormat("%-*s  %-10s %9s %14s %14s%s\n", width, op, backend, calls, times[0], times[1],
                           record.spans.empty() ? "" : absl::StrFormat(" %14s %14s", times[2], times[3]));
  };
  std::string text = line("operator", "backend", "calls", {"total us", "self us", "waiting us", "device us"});
  for (const auto& [key, total] : rows) {
    text += line(key.first, concat(TensorTypeId(key.second)), concat(total.calls),
                 {microseconds(total.total_ns), microseconds(total.self_ns), microseconds(total.waiting_ns),
                  microseconds(total.device_ns)});
    if (total.fell_back != 0) text.insert(text.size() - 1, concat("  (", total.fell_back, " fell back)"));
  }
  if (!record.spans.empty() && record.dropped != 0) {
    text +=
        concat("The last ", record.dropped, " calls have no device times, and their waiting counts as their own time. ",
               "Give Trace a larger max_events.\n");
  }
  return text;
}

std::string detail::chrome_json_of(const Trace& trace) {
  std::vector<std::string> items;
  for (const TracedCall& event : trace.calls()) {
    items.push_back(concat(json_span(event, event.backend.name(), event.thread), R"(,"threw":)",
                           event.threw ? "true" : "false", event.fell_back ? R"(,"fell_back":true)" : "", "}}"));
  }
  // Each stream has a track, as a thread does. Linux gives no thread a number as high as these.
  constexpr int64_t kFirstTrack = int64_t{1} << 30U;
  std::map<std::pair<std::string, const void*>, int64_t> tracks;
  std::map<std::string, int> streams_seen;
  for (const DeviceSpan& span : trace.device_spans()) {
    const std::string device = to_string(span.device);
    const auto [track, is_new] = tracks.try_emplace({device, span.stream}, kFirstTrack + std::ssize(tracks));
    if (is_new) {
      items.push_back(concat(R"({"ph":"M","name":"thread_name","pid":)", getpid(), R"(,"tid":)", track->second,
                             R"(,"args":{"name":)", json_string(concat(device, " stream ", streams_seen[device]++)),
                             "}}"));
    }
    items.push_back(json_span(span, device, track->second) + "}}");
  }
  return concat(R"({"displayTimeUnit":"ns","otherData":{"dropped":)", trace.dropped(), R"(},"traceEvents":[)", "\n",
                absl::StrJoin(items, ",\n"), "\n]}\n");
}

}  // namespace keyway
