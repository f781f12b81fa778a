// Recording calls.
#include <keyway/detail/fork.h>
#include <keyway/host_traffic.h>
#include <keyway/trace.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "layers.h"
#include "trace/trace_record.h"

namespace keyway {

constinit std::mutex Trace::Record::mutex;

int64_t detail::now_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

namespace {

using detail::now_ns;
using Records = std::vector<std::shared_ptr<Trace::Record>>;

[[maybe_unused]] const bool kForkSafe = detail::hold_across_fork<Trace::Record::mutex>();

Records& live() {
  static auto* const kLive = new Records;
  return *kLive;
}

thread_local constinit const std::vector<const Trace*>* chosen_traces = nullptr;

Records listening_to(int64_t thread) {
  const std::lock_guard lock(Trace::Record::mutex);
  Records own = live();
  std::erase_if(own, [&](const auto& record) {
    return record->thread != thread &&
           (chosen_traces == nullptr || std::ranges::count(*chosen_traces, record->owner) == 0);
  });
  return own.empty() ? live() : own;
}

// A string appears as its type, since it may be long, private or not text at all.
template <class Getter>
void describe_items(std::string& text, size_t count, const Getter& item) {
  constexpr size_t kEnough = 200;
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) text += ", ";
    if (text.size() > kEnough) return void(text += "...");
    const IValue& value = item(i);
    if (value.kind() == IValue::Kind::List || value.kind() == IValue::Kind::Tuple ||
        value.kind() == IValue::Kind::Dict) {
      text += '[';
      describe_items(text, value.size(), FunctionRef<IValue(size_t)>([&](size_t j) { return value.at(j); }));
      text += ']';
    } else {
      text += value.kind() == IValue::Kind::String ? "str" : to_string(value);
    }
  }
}

// The recorded calls that this thread is inside, and the time of those that the innermost has made.
thread_local constinit int64_t depth = 0;
thread_local constinit int64_t nested_ns = 0;

void add(Trace::Record& record, TracedCall event, int64_t self_ns, const std::optional<detail::Markers>& markers) {
  event.start_ns -= record.start_ns;
  const std::lock_guard lock(Trace::Record::mutex);
  Trace::Record::Total& total = record.totals[{event.op, event.backend.index()}];
  ++total.calls;
  total.fell_back += event.fell_back ? 1 : 0;
  total.total_ns += event.duration_ns;
  total.self_ns += self_ns;
  if (record.events.size() >= record.max_events) return void(++record.dropped);
  if (markers) record.marked.push_back({.call = event, .self_ns = self_ns, .markers = *markers});
  record.events.push_back(std::move(event));
}

void trace_call(const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
  const int64_t thread = gettid();
  const Records records = listening_to(thread);
  if (records.empty()) return op.redispatch_boxed(below, args, results);
  TracedCall event{{.op = op.name(), .backend = detail::backend_of(below), .depth = depth, .thread = thread}};
  describe_items(event.arguments, args.size(), [&](size_t i) -> const IValue& { return args[i]; });
  std::optional<detail::Markers> markers = detail::mark_before(args);
  const int64_t before = std::exchange(nested_ns, 0);
  const std::optional<TensorTypeId> outer_fallback = std::exchange(detail::last_counted_backend(), std::nullopt);
  const auto finish = [&](bool threw) {
    event.duration_ns = now_ns() - event.start_ns;
    event.threw = threw;
    const std::optional<TensorTypeId> fallback = std::exchange(detail::last_counted_backend(), outer_fallback);
    event.fell_back = fallback.has_value();
    if (event.backend == kCPU) event.backend = fallback.value_or(kCPU);
    detail::mark_after(markers);
    --depth;
    const int64_t self_ns = event.duration_ns - std::exchange(nested_ns, before + event.duration_ns);
    for (const auto& record : records) add(*record, event, self_ns, markers);
  };
  ++depth;
  event.start_ns = now_ns();
  try {
    op.redispatch_boxed(below, args, results);
  } catch (...) {
    finish(true);
    throw;
  }
  finish(false);
}

}  // namespace

Trace::Trace(size_t max_events)
    : record_(new Record{.max_events = max_events, .owner = this, .start_ns = now_ns(), .thread = gettid()}),
      guard_(find_type_id("Trace")) {
  const std::lock_guard lock(Trace::Record::mutex);
  live().push_back(record_);
}

Trace::~Trace() { stop(); }

void Trace::stop() noexcept {
  const std::lock_guard lock(Trace::Record::mutex);
  std::erase(live(), record_);
}

std::vector<TraceEvent> Trace::events() const {
  const std::vector<TracedCall> all = calls();
  return {all.begin(), all.end()};
}

std::vector<TracedCall> Trace::calls() const {
  const std::lock_guard lock(Record::mutex);
  std::vector<TracedCall> events = record_->events;
  std::ranges::sort(events, {}, [](const TraceEvent& event) { return std::pair(event.start_ns, event.depth); });
  return events;
}

int64_t Trace::dropped() const {
  const std::lock_guard lock(Record::mutex);
  return record_->dropped;
}

std::vector<DeviceSpan> Trace::device_spans() const {
  detail::read_markers(*record_);
  const std::lock_guard lock(Record::mutex);
  std::vector<DeviceSpan> spans = record_->spans;
  std::ranges::sort(spans, {}, [](const DeviceSpan& span) { return std::pair(span.start_ns, span.depth); });
  return spans;
}

std::string Trace::summary() const {
  detail::read_markers(*record_);
  return detail::summary_of(*record_);
}

std::string Trace::chrome_json() const { return detail::chrome_json_of(*this); }

void detail::leave_thread(const Trace& trace) {
  const std::lock_guard lock(Trace::Record::mutex);
  for (const auto& record : live()) {
    if (record->owner == &trace) record->thread = 0;
  }
}

detail::TraceChoice::TraceChoice(std::vector<const Trace*> traces)
    : traces_(std::move(traces)), outer_(std::exchange(chosen_traces, &traces_)) {}

detail::TraceChoice::~TraceChoice() { chosen_traces = outer_; }

void detail::register_trace(Library& library) {
  library.fallback(library.layer("Trace", {.above = {"Named", "Autograd", "Verify"}}), trace_call);
}

}  // namespace keyway
