// A trace as a table, and as JSON.
#include <absl/strings/str_format.h>
#include <keyway/error.h>
#include <unistd.h>

#include <algorithm>

#include "layers/trace/trace_record.h"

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

}  // namespace

std::string detail::summary_of(const Trace::Record& record) {
  const std::lock_guard lock(Trace::Record::mutex);
  std::vector<std::pair<std::pair<std::string, size_t>, Trace::Record::Total>> rows(record.totals.begin(),
                                                                                    record.totals.end());
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second.self_ns; });
  int width = 8;
  for (const auto& [key, total] : rows) width = std::max(width, static_cast<int>(key.first.size()));
  const auto line = [&](const std::string& op, const std::string& backend, const std::string& calls,
                        const std::string& total, const std::string& self) {
    return absl::StrFormat("%-*s  %-10s %9s %14s %14s\n", width, op, backend, calls, total, self);
  };
  std::string text = line("operator", "backend", "calls", "total us", "self us");
  for (const auto& [key, total] : rows) {
    text += line(key.first, concat(TensorTypeId(key.second)), concat(total.calls), microseconds(total.total_ns),
                 microseconds(total.self_ns));
  }
  return text;
}

std::string detail::chrome_json_of(const Trace& trace) {
  std::string json =
      concat(R"({"displayTimeUnit":"ns","otherData":{"dropped":)", trace.dropped(), R"(},"traceEvents":[)");
  const char* separator = "\n";
  for (const TraceEvent& event : trace.events()) {
    json +=
        concat(std::exchange(separator, ",\n"), R"({"ph":"X","name":)", json_string(event.op), R"(,"cat":)",
               json_string(event.backend.name()), R"(,"pid":)", getpid(), R"(,"tid":)", event.thread, R"(,"ts":)",
               microseconds(event.start_ns), R"(,"dur":)", microseconds(event.duration_ns), R"(,"args":{"arguments":)",
               json_string(event.arguments), R"(,"threw":)", event.threw ? "true" : "false", "}}");
  }
  return json + "\n]}\n";
}

}  // namespace keyway
