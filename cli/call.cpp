// keyway call and keyway explain
#include <keyway/compare.h>
#include <keyway/explain.h>
#include <keyway/named.h>
#include <keyway/ops.h>
#include <keyway/streams.h>
#include <keyway/trace.h>

#include <iostream>

#include "arguments.h"
#include "commands.h"
#include "files.h"
#include "npy.h"

namespace keyway::cli {
namespace {

void print(const IValue& result) {
  if (result.is_tensor()) {
    const Tensor& tensor = result.to<Tensor>();
    std::cout << tensor << '\n';
    if (tensor.type_set().has(find_type_id("Named")))
      std::cout << "names: " << to_string(IValue(names_of(tensor))) << '\n';
  } else if (result.kind() == IValue::Kind::String) {
    std::cout << result.to<std::string_view>() << '\n';
  } else if (result.kind() == IValue::Kind::List && result.size() > 0 && result.at(0).is_tensor()) {
    for (size_t i = 0; i < result.size(); ++i) print(result.at(i));
  } else {
    std::cout << to_string(result) << '\n';
  }
}

void call_with_layers(const CallRequest& request, const BoundCall& call, Results results) {
  const IncludeGuard with(request.layers);
  std::optional<Trace> trace;
  if (request.trace || request.layers.has(find_type_id("Trace"))) trace.emplace();
  std::optional<Compare> compare;
  if (request.compares) compare.emplace();
  call.op.call_boxed(call.args, results);
  detail::synchronize_used_devices();  // a device may report a failure only now
  if (trace) std::cerr << trace->summary();
  if (trace && request.trace) write_output(*request.trace, {trace->chrome_json()});
  if (compare) std::cerr << compare->report();
  if (compare && !compare->differences().empty()) fail(ErrorCode::BadKernel, "The device and the CPU disagree.");
}

BoundCall bind(const CallRequest& request) {
  return bind_words(request.words, request.device ? std::optional<Device>(*request.device) : std::nullopt);
}

}  // namespace

void run_explain(const CallRequest& request) {
  const BoundCall call = bind(request);
  const IncludeGuard with(request.layers);
  std::cout << to_string(explain(call.op, call.args));
}

void run_call(const CallRequest& request) {
  const BoundCall call = bind(request);
  const std::vector<Argument>& declared = call.op.schema().results;
  if (request.output && (declared.size() != 1 || declared[0].type.kind != Type::Kind::Tensor)) {
    fail(ErrorCode::InvalidArgument, "-o saves one tensor, which is not what this returns: ", call.op.schema());
  }
  std::vector<IValue> results(declared.size());
  call_with_layers(request, call, results);
  if (!request.output) {
    for (const IValue& result : results) print(result);
    return;
  }
  save_npy(*request.output, results[0].to<Tensor>());
  (is_standard_output(*request.output) ? std::cerr : std::cout) << describe(results[0].to<Tensor>()) << '\n';
}

}  // namespace keyway::cli
