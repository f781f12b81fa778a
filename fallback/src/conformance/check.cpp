// Runs the conformance check's cases, and reports.
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <keyway/call.h>
#include <keyway/check.h>
#include <keyway/cpu_fallback.h>
#include <keyway/device_info.h>
#include <keyway/overlap.h>
#include <keyway/plugin.h>
#include <keyway/shapes.h>
#include <keyway/streams.h>

#include <filesystem>
#include <map>

#include "conformance/check_cases.h"
#include "conformance/check_compare.h"
#include "cpu/stand_ins.h"

namespace keyway {
namespace {

using detail::CheckCase;

std::string shell_word(const std::string& word) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:";
  return word.find_first_not_of(kPlain) == std::string::npos
             ? word
             : concat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

std::string command_for(Device device, const std::string& name) {
  std::string command = "keyway";
  for (const Plugin& plugin : list_plugins()) {
    if (plugin.name() != "cpu" && plugin.name() != "cuda")
      command += concat(" --plugin ", shell_word(std::filesystem::absolute(plugin.path())));
  }
  return concat(command, " check ", device, " --only ", shell_word(name));
}

std::string describe_arguments(Args args) {
  std::string text;
  for (const IValue& value : args) {
    text += text.empty() ? "" : ", ";
    const Tensor* tensor = value.is_tensor() ? &value.to<Tensor>() : nullptr;
    text += tensor == nullptr ? to_string(value) : concat(tensor->dtype(), tensor->sizes());
    if (tensor != nullptr && !tensor->is_contiguous()) text += concat(" with strides ", tensor->strides());
  }
  return text;
}

// One call, on copies of the case's tensors.
struct Run {
  Run(const CheckCase& each, Device device) : call{find_op(each.op), each.args} {
    detail::StandIns copies(device);
    for (const IValue& value : call.args) {
      for_each_tensor(value, [&](const Tensor& tensor) {
        if (!each.scalars_stay || tensor.dim() != 0) copies.add(tensor);
      });
    }
    copies.make();
    for (IValue& value : call.args) value = copies.substitute(value, [](Device named) { return named.is_cpu(); });
    results.resize(call.op.result_count());
    try {
      // Tensors choose the device, so this is for a call that has none.
      const TensorTypeSet backend = tuple(call.args).type_set().empty() ? device.type() : TensorTypeSet();
      const IncludeGuard on(backend | find_type_id("Verify"));
      call.op.call_boxed(call.args, results);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::BadKernel) throw;  // that is Verify's complaint, and no refusal
      refusal = error.what();
      lacks_dtype = error.code() == ErrorCode::TypeMismatch && detail::holds_storage_dtype(each.args);
    } catch (const std::exception& error) {
      refusal = error.what();
    }
    synchronize(device);  // an error that comes only now is a failure, and no refusal
  }

  // The whole range that each written argument spans, so that a write between its elements shows.
  IValue written(size_t index) const {
    std::vector<Tensor> ranges;
    for_each_tensor(
        call.op.schema().arguments[index].type, call.args[index], [&](const Tensor& tensor, const Alias& mark) {
          if (!mark.writes) return;
          ranges.push_back(tensor);
          if (!is_dense(tensor))
            ranges.push_back(
                tensor.view({{span_of(tensor) / element_size(tensor.dtype())}, {1}, tensor.storage_offset()}));
        });
    return ranges;
  }

  BoundCall call;
  std::vector<IValue> results;
  std::optional<std::string> refusal;
  bool lacks_dtype = false;  // it refused a storage dtype, which a backend need not serve
};

std::optional<std::string> find_fault(const CheckCase& each, const Run& wanted, const Run& got, Device device) {
  if (got.refusal && !wanted.refusal) return got.refusal;
  if (wanted.refusal && !got.refusal) return concat("it should be refused, as on the CPU: ", *wanted.refusal);
  for (size_t i = 0; i < got.results.size(); ++i) {
    const auto shown = [&](const IValue& result) {
      return each.uninitialized ? map_tensors(result, [](const Tensor& x) { return zeros(x.sizes(), x.options()); })
                                : result;
    };
    if (auto found = detail::find_difference(shown(got.results[i]), shown(wanted.results[i]), device, each.ulps))
      return concat("result ", i, ": ", *found);
  }
  for (size_t i = 0; i < got.call.args.size(); ++i) {
    if (auto found = detail::find_difference(got.written(i), wanted.written(i), device, each.ulps)) {
      return concat("the memory of argument '", got.call.op.schema().arguments[i].name, "': ", *found);
    }
  }
  return std::nullopt;
}

int64_t fallback_calls(Device device) {
  int64_t calls = 0;
  for (const FallbackCount& count : fallback_counts(device.type())) calls += count.calls;
  return calls;
}

class Checker {
 public:
  Checker(Device device, std::string_view only)
      : device_(device),
        only_(only.empty() || only.find("::") != std::string_view::npos ? concat(only) : concat("core::", only)) {}

  void run(const CheckCase& each, bool is_sample) {
    const std::string name = concat(each.op, "/", numbers_[each.op]++);
    if (!only_.empty() && only_ != name && only_ != each.op && only_ != each.op.substr(0, each.op.find('.'))) return;
    CheckReport::Row& row = rows_.try_emplace(each.op, CheckReport::Row{.op = each.op}).first->second;
    const int64_t before = fallback_calls(device_);
    bool fell_back = false;
    std::optional<std::string> fault;
    try {
      const Run wanted(each, Device());
      if (wanted.refusal && is_sample)
        fail(ErrorCode::InvalidArgument, "the CPU refuses the sample: ", *wanted.refusal);
      const Run got(each, device_);
      fell_back = fallback_calls(device_) != before;
      if (got.lacks_dtype && !is_sample) return;
      fault = find_fault(each, wanted, got, device_);
      if (!fault && wanted.refusal) return;
    } catch (const Error& error) {
      fault = error.what();
    }
    if (!fault) return void(++(fell_back ? row.fallback : row.native));
    ++row.failed;
    report_.failures.push_back({name, describe_arguments(each.args), *std::move(fault), command_for(device_, name)});
  }

  CheckReport finish() {
    if (rows_.empty())
      fail(ErrorCode::NotFound, "The check has no operator or case '", only_,
           "'. Give a name such as core::square or core::square/0.");
    for (auto& [op, row] : rows_) report_.rows.push_back(std::move(row));
    return std::move(report_);
  }

 private:
  Device device_;
  std::string only_;
  std::map<std::string, int64_t> numbers_;
  std::map<std::string, CheckReport::Row> rows_;
  CheckReport report_;
};

}  // namespace

void add_samples(Library& library, std::string_view op, std::vector<Sample> (*make)(), double ulps, SourceLine where) {
  if (make == nullptr) fail(ErrorCode::InvalidArgument, "add_samples: the function for ", op, " is null.");
  library.def(
      concat("check::", absl::StrReplaceAll(std::string(op), {{"::", "__"}}),
             "() -> (str op, float ulps, Any[][] samples)"),
      [name = std::string(op), make, ulps] { return std::tuple(name, ulps, make()); }, {}, where);
}

CheckReport check_backend(Device device, std::string_view only) {
  if (device.is_meta()) fail(ErrorCode::InvalidArgument, "meta cannot be checked against the CPU: it has no values.");
  // Without these, every case would fail or be refused for one reason.
  Tensor::allocate({}, DType::Bool, device);
  call("core::square", {Tensor::allocate({.sizes = {0}, .strides = {1}}, DType::Float32)});

  Checker checker(device, only);
  detail::for_each_builtin_case(pow_error_bound(device), [&](const CheckCase& each) { checker.run(each, false); });
  for (const OperatorHandle& source : list_ops()) {
    if (!source.name().starts_with("check::")) continue;
    const auto [op, ulps, samples] =
        source.typed<std::tuple<std::string, double, std::vector<Sample>>()>().call_unboxed();
    for (const Sample& sample : samples) checker.run({.op = op, .args = sample, .ulps = ulps}, true);
  }
  return checker.finish();
}

std::string to_string(const CheckReport& report) {
  constexpr int kShownForEach = 3;
  int width = 8;
  for (const CheckReport::Row& row : report.rows) width = std::max(width, static_cast<int>(row.op.size()));
  std::string text = absl::StrFormat("%-*s  native  fallback  failed\n", width, "operator");
  for (const CheckReport::Row& row : report.rows)
    text += absl::StrFormat("%-*s  %6d  %8d  %6d\n", width, row.op, row.native, row.fallback, row.failed);
  std::map<std::string, int> shown;
  for (const CheckReport::Failure& failure : report.failures) {
    const bool in_full = ++shown[failure.name.substr(0, failure.name.find('/'))] <= kShownForEach;
    if (in_full)
      text +=
          concat("\n", failure.name, " (", failure.arguments, ")\n  ", failure.reason, "\n  ", failure.command, "\n");
  }
  for (const auto& [op, count] : shown) {
    if (count <= kShownForEach) continue;
    text += concat("\nThese cases of ", op, " failed too; give one to --only as ", op, "/N:");
    int seen = 0;
    for (const CheckReport::Failure& failure : report.failures) {
      if (failure.name.starts_with(op + "/") && ++seen > kShownForEach)
        text += concat(" ", failure.name.substr(op.size() + 1));
    }
    text += "\n";
  }
  return text;
}

}  // namespace keyway
