#include "conformance/checker.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <fnmatch.h>
#include <keyway/device_info.h>
#include <keyway/host_traffic.h>
#include <keyway/plugin.h>
#include <keyway/streams.h>

#include <algorithm>
#include <filesystem>

#include "conformance/trial.h"

namespace keyway::detail {
namespace {

std::string shell_word(const std::string& word) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:";
  return word.find_first_not_of(kPlain) == std::string::npos
             ? word
             : concat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

std::string command_for(Device device, bool large) {
  std::string command = "keyway";
  for (const Plugin& plugin : list_plugins()) {
    if (plugin.name() != "cpu" && plugin.name() != "cuda")
      command += concat(" --plugin ", shell_word(std::filesystem::absolute(plugin.path())));
  }
  return concat(command, " check ", device, large ? " --large" : "", " --only ");
}

int64_t fallback_calls(Device device) {
  int64_t calls = 0;
  for (const FallbackCount& count : fallback_counts(device.type())) calls += count.calls;
  return calls;
}

bool matches(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

// Whether a case runs on a stream of its own. That depends on its number, so it is the same when the case runs alone.
bool has_own_stream(const std::string& name) { return std::stoll(name.substr(name.find('/') + 1)) % 2 == 1; }

// Drops a device's pending errors after a failure, so that they are not charged to the next case.
void discard_errors(Device device) {
  try {
    drain(device);
  } catch (const Fault&) {  // NOLINT(bugprone-empty-catch): the case has failed already
  }
}

}  // namespace

Checker::Checker(Device device, const CheckOptions& options)
    : options_(options),
      only_(options.only.empty() || options.only.starts_with('*') || options.only.find("::") != std::string::npos
                ? options.only
                : concat("core::", options.only)),
      command_(command_for(device, options.large)),
      result_{.device = device} {}

std::string Checker::next_name(const std::string& op) { return concat(op, "/", numbers_[op]++); }

bool Checker::selects(const std::string& op) const {
  return only_.empty() || matches(only_, op) || matches(only_, op.substr(0, op.find('.')));
}

bool Checker::may_select(const std::string& op) const {
  return selects(op) || matches(only_.substr(0, only_.find('/')), op);
}

void Checker::run(const std::string& name, const std::string& op, Body body) {
  const bool by_name = only_.find('/') != std::string::npos &&
                       (matches(only_, name) || matches(only_, name.substr(0, name.find(':', name.find('/')))));
  if (!by_name && !selects(op) && !selects(name.substr(0, name.find('/')))) return;
  CheckResult::Row& row = rows_.try_emplace(op, CheckResult::Row{.op = op}).first->second;
  const std::string command = command_ + shell_word(name);
  if (options_.before_case) options_.before_case(name, command);

  const int64_t before = fallback_calls(device());
  Notes notes;
  std::string reason;
  bool moved = false;
  try {
    const DeviceGuard on_device(device());
    const Stream stream = has_own_stream(name) ? Stream::create(device()) : current_stream(device());
    moved = stream != current_stream(device());
    const StreamGuard on_stream(stream);
    const Verdict verdict = body(notes);
    const bool fell_back = fallback_calls(device()) != before;
    if (verdict == Verdict::Unsupported || (verdict == Verdict::PassedLackingDType && fell_back)) {
      ++row.unsupported;
    } else if (verdict != Verdict::RightlyRefused) {
      ++(fell_back ? row.fallback : row.native);
    }
    return;
  } catch (const Fault& fault) {
    reason = fault.reason;
  } catch (const std::exception& error) {
    reason = error.what();
  }
  discard_errors(device());
  ++row.failed;
  if (moved) notes.arguments += notes.arguments.empty() ? "not on the default stream" : "; not on the default stream";
  result_.failures.push_back({{name, notes.arguments, reason, command}, op});
}

bool Checker::prepare(const std::string& name) {
  const size_t slash = only_.find('/');
  if (slash != std::string::npos && !matches(only_.substr(0, only_.find(':', slash)), name)) return false;
  if (options_.before_case) options_.before_case(name, command_ + shell_word(name));
  return true;
}

void Checker::note(const std::string& text, const std::string& subject) {
  if (subjects_.insert(subject.empty() ? text : subject).second) result_.notes.push_back(text);
}

Verdict Checker::unless_memory_is_short(FunctionRef<Verdict()> body) {
  try {
    return body();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::OutOfMemory) throw;
    note(concat("Memory is short for some of the larger cases, so they did not run: ", error.what()), "memory");
    return Verdict::Unsupported;
  }
}

CheckResult Checker::finish() {
  if (rows_.empty() && !(result_.without_samples.empty() && result_.notes.empty()))
    fail(ErrorCode::NotFound, "The check has no samples for '", only_, "'. ", to_string(result_));
  if (rows_.empty()) {
    fail(ErrorCode::NotFound, "The check has no operator or case '", only_,
         "'. Give a name such as core::square, core::square/0 or 'demo::*'.");
  }
  for (auto& [op, row] : rows_) result_.rows.push_back(std::move(row));
  return std::move(result_);
}

std::string describe_arguments(Args args) {
  std::string text;
  for (const IValue& value : args) {
    text += text.empty() ? "" : ", ";
    const Tensor* tensor = value.is_tensor() ? &value.to<Tensor>() : nullptr;
    text += tensor == nullptr ? to_string(value) : concat(tensor->dtype(), tensor->sizes());
    if (tensor != nullptr && tensor->has_storage() && !tensor->is_contiguous())
      text += concat(" with strides ", tensor->strides());
  }
  return text;
}

bool lacks_dtype(Device device, Args args) {
  const DTypeSet dtypes = device_dtypes(device);
  bool lacks = false;
  map_leaves(tuple(args), [&](const IValue& leaf) {
    if (leaf.is_tensor()) lacks |= !dtypes.has(leaf.to<Tensor>().dtype());
    if (leaf.kind() == IValue::Kind::DType) lacks |= !dtypes.has(leaf.to<DType>());
    if (leaf.kind() == IValue::Kind::TensorOptions) lacks |= !dtypes.has(leaf.to<TensorOptions>().dtype());
    return leaf;
  });
  return lacks;
}

}  // namespace keyway::detail
