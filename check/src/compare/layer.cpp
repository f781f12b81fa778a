// The layer Compare.
#include <keyway/check.h>
#include <keyway/compare.h>
#include <keyway/cpu_fallback.h>
#include <keyway/detail/fork.h>
#include <keyway/effects.h>
#include <keyway/explain.h>
#include <keyway/streams.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "conformance/checker.h"
#include "layers.h"
#include "stand_ins.h"

namespace keyway {

struct Compare::Record {
  // What has been kept of one operator's calls.
  struct Seen {
    std::vector<Sample> samples;
    std::set<std::string> arguments;  // of the samples, as text
    bool has_differed = false;
  };

  std::optional<testing::Tolerance> tolerance;
  std::thread::id thread = std::this_thread::get_id();
  // `compare_mutex` guards the rest.
  int64_t calls = 0;
  std::vector<Difference> differences{};
  std::map<std::string, int64_t> differences_by_kernel{};  // by the operator's name and then the kernel's origin
  std::map<std::string, Seen> seen{};
  std::set<std::string> impure{};  // the operators that were left out only for that
};

namespace {

using CompareRecords = std::vector<std::shared_ptr<Compare::Record>>;

constexpr size_t kKeptDifferences = 1000;
constexpr size_t kKeptSamples = 3;

constinit std::mutex compare_mutex;
[[maybe_unused]] const bool kCompareForkSafe = detail::hold_across_fork<compare_mutex>();
// How many differences this thread has found. A composite kernel is not blamed for one in a call that it has made.
thread_local constinit int64_t differences_found = 0;

CompareRecords& live_compares() {
  static auto* const kLive = new CompareRecords;
  return *kLive;
}

CompareRecords listening_compares() {
  const std::lock_guard lock(compare_mutex);
  CompareRecords own = live_compares();
  std::erase_if(own, [](const auto& record) { return record->thread != std::this_thread::get_id(); });
  return own.empty() ? live_compares() : own;
}

// Whether the operator leaves some elements as it finds them in new memory.
bool leaves_memory_unset(const OperatorHandle& op) {
  return std::ranges::any_of(std::array{"core::empty", "core::resize_", "aten::empty", "aten::new_empty"},
                             [&](const char* start) { return op.name().starts_with(start); });
}

bool can_compare(const OperatorHandle& op, TensorTypeId backend, Args args) {
  if (backend == kCPU || backend == kMeta || op.coverage(kCPU) == Coverage::Nothing || leaves_memory_unset(op) ||
      op.name() == "core::as_strided")
    return false;
  bool can_copy = true;
  for (const IValue& value : args) {
    for_each_tensor(value, [&](const Tensor& tensor) {
      can_copy = can_copy && tensor.has_storage() && !current_stream(tensor.device()).is_captured();
    });
  }
  return can_copy && detail::has_kernel_for(op, backend, args);
}

// A call's arguments, with copies on the CPU of its tensors.
std::vector<IValue> copied_to_host(Args args) {
  detail::StandIns on_host{Device()};
  for (const IValue& value : args) for_each_tensor(value, [&](const Tensor& tensor) { on_host.add(tensor); });
  on_host.make();
  std::vector<IValue> copies;
  for (const IValue& value : args) copies.push_back(on_host.substitute(value, [](Device) { return true; }));
  return copies;
}

// One call, as the device and the CPU have both made it.
class ComparedCall {
 public:
  // Comes before the device's call, which may write to the arguments.
  ComparedCall(const OperatorHandle& op, TensorTypeId backend, Args args) : op_(op), backend_(backend), args_(args) {
    const ThreadStateGuard no_layers({});
    const std::vector<Argument>& declared = op.schema().arguments;
    sample_ = copied_to_host(args);
    on_host_ = std::ranges::any_of(declared, &Type::writes, &Argument::type) ? copied_to_host(sample_) : sample_;
    try {
      op.redispatch_boxed(kCPU, on_host_, expected_);
    } catch (const Error& error) {
      refusal_ = concat("the CPU refuses the call: ", error.what());
    }
  }

  void add_to(Compare::Record& record, Args results, bool has_wrong_part) const {
    const ThreadStateGuard no_layers({});
    const std::optional<std::string> reason = find_reason(results, record.tolerance);
    Difference found{.op = op_.name(), .backend = backend_, .arguments = detail::describe_arguments(args_)};
    bool is_blamed = false;
    if (reason) {
      const Explanation explanation = explain_on_device();
      is_blamed = !has_wrong_part || explanation.path.back().kind != Coverage::Composite;
      found.kernel = explanation.path.back().origin;
      found.reason = *reason;
      ++differences_found;
    }
    const std::lock_guard lock(compare_mutex);
    found.call = ++record.calls;
    if (Compare::Record::Seen& seen = record.seen[found.op]; !refusal_ && !found.op.starts_with("core::")) {
      const bool is_new = seen.arguments.size() < kKeptSamples && seen.arguments.insert(found.arguments).second;
      if ((is_blamed && !std::exchange(seen.has_differed, true)) || is_new) seen.samples.push_back(sample_);
    }
    if (!is_blamed) return;
    const bool is_first = record.differences_by_kernel[found.op + found.kernel]++ == 0;
    if (is_first || record.differences.size() < kKeptDifferences) record.differences.push_back(std::move(found));
  }

 private:
  Explanation explain_on_device() const {
    const IncludeGuard chosen(backend_);
    return explain(op_, args_);
  }

  std::optional<std::string> find_reason(Args results, const std::optional<testing::Tolerance>& tolerance) const {
    if (refusal_) return refusal_;
    const Schema& schema = op_.schema();
    for (size_t i = 0; i < args_.size(); ++i) {
      if (args_[i].type_set().empty() || !holds_only_tensors_and_numbers(args_[i])) continue;
      if (const auto reason = testing::find_difference(args_[i], on_host_[i], tolerance))
        return concat("argument '", schema.arguments[i].name,
                      schema.arguments[i].type.writes() ? "': " : "', which it must not write: ", *reason);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (schema.results[i].type.writes() || !holds_only_tensors_and_numbers(results[i])) continue;
      if (const auto reason = testing::find_difference(results[i], expected_[i], tolerance))
        return concat(results.size() > 1 ? concat("result ", i) : "the result", ": ", *reason);
    }
    return std::nullopt;
  }

  // A device or an opaque object that the CPU returns is rightly another one.
  static bool holds_only_tensors_and_numbers(const IValue& result) {
    return result.kind() < IValue::Kind::Device || result.kind() == IValue::Kind::List;
  }

  OperatorHandle op_;
  TensorTypeId backend_;
  Args args_;
  Sample sample_;
  std::vector<IValue> on_host_;
  std::vector<IValue> expected_ = std::vector<IValue>(op_.result_count());
  std::optional<std::string> refusal_;
};

void compare_call(const OperatorHandle& op, TensorTypeSet below, Args args, Results results) {
  const TensorTypeId backend = detail::backend_of(below);
  const CompareRecords records = listening_compares();
  if (records.empty() || !can_compare(op, backend, args)) return op.redispatch_boxed(below, args, results);
  if (!is_pure(op)) {
    for (const std::lock_guard lock(compare_mutex); const auto& record : records) record->impure.insert(op.name());
    return op.redispatch_boxed(below, args, results);
  }
  const ComparedCall call(op, backend, args);
  const int64_t before = differences_found;
  op.redispatch_boxed(below, args, results);
  const bool has_wrong_part = differences_found != before;
  for (const auto& record : records) call.add_to(*record, Args(results), has_wrong_part);
}

}  // namespace

TensorTypeId detail::compare_layer() {
  static const TensorTypeId kLayer = [] {
    static auto* const kLibrary = new Library("keyway");
    const TensorTypeId id = kLibrary->layer("Compare", {.above = "Verify", .below = {"Trace", "Named", "Autograd"}});
    kLibrary->fallback(id, compare_call);
    return id;
  }();
  return kLayer;
}

Compare::Compare(std::optional<testing::Tolerance> tolerance)
    : record_(new Record{.tolerance = tolerance}), guard_(detail::compare_layer()) {
  const std::lock_guard lock(compare_mutex);
  live_compares().push_back(record_);
}

Compare::~Compare() { stop(); }

void Compare::stop() noexcept {
  const std::lock_guard lock(compare_mutex);
  std::erase(live_compares(), record_);
}

int64_t Compare::calls() const {
  const std::lock_guard lock(compare_mutex);
  return record_->calls;
}

std::vector<Difference> Compare::differences() const {
  const std::lock_guard lock(compare_mutex);
  return record_->differences;
}

std::string Compare::report() const {
  const std::lock_guard lock(compare_mutex);
  std::string left_out;
  for (const std::string& op : record_->impure) left_out += concat(op, " is not pure, so it was not compared.\n");
  if (record_->calls == 0 && left_out.empty()) return "No call ran a device's kernel, so nothing was compared.\n";
  std::map<std::string, int64_t> counts = record_->differences_by_kernel;
  std::string text;
  int64_t total = 0;
  for (const Difference& each : record_->differences) {
    const int64_t count = std::exchange(counts[each.op + each.kernel], 0);
    if (count == 0) continue;
    total += count;
    text += concat("\nCall ", each.call, ", ", each.op, " on ", each.backend, ", by the kernel at ", each.kernel,
                   "\n  ", each.arguments, "\n  ", each.reason, "\n",
                   count > 1 ? concat("  This kernel differed in ", count, " calls in all.\n") : "");
  }
  return concat(total, " of ", record_->calls, " calls differed from the CPU.\n", left_out, text);
}

std::vector<std::string> Compare::add_samples(Library& library, SourceLine where) const {
  std::map<std::string, Record::Seen> seen;
  {
    const std::lock_guard lock(compare_mutex);
    seen = record_->seen;
  }
  std::vector<std::string> added;
  for (const auto& [op, kept] : seen) {
    if (kept.samples.empty() || detail::has_samples(op)) continue;
    keyway::add_samples(
        library, op, [samples = kept.samples] { return samples; }, {.tolerance = record_->tolerance}, where);
    added.push_back(op);
  }
  return added;
}

}  // namespace keyway
