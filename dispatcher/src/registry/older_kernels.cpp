#include "registry/older_kernels.h"

#include <algorithm>

#include "call/arguments.h"

namespace keyway::detail {
namespace {

struct OlderKernel {
  OwnedRecord inner;
  std::atomic<const Schema*> schema{nullptr};
};

// A typed kernel reads only as many arguments as it has.
void run_older(void* context, const OperatorHandle& op, TensorTypeSet below, const IValue* args, IValue* results) {
  const KernelFunctions& inner = static_cast<const OlderKernel*>(context)->inner->functions;
  inner.boxed(inner.context, op, below, args, results);
}

}  // namespace

bool is_older_signature(const Schema& schema, const SignatureInfo& signature) {
  Schema older = schema;
  while (older.arguments.size() > signature.arguments.size() && older.arguments.back().default_value)
    older.arguments.pop_back();
  return !find_mismatch(older, signature);
}

void allow_newer_schemas(OwnedRecord& record, KernelKey key) {
  if (is_older_kernel(record->functions)) return;
  auto* older = new OlderKernel;
  const KernelFunctions functions{.boxed = run_older,
                                  .signature = record->functions.signature,
                                  .context = older,
                                  .destroy = [](void* context) { delete static_cast<OlderKernel*>(context); },
                                  // With any condition in C, calls ask all_conditions_take.
                                  .when_in_c = [](const KwValue* /*args*/, size_t /*count*/) { return 1; }};
  OwnedRecord outer = make_record(functions, adopt_state(functions), record->origin, key, nullptr);
  if (record->when != nullptr) record->next = &start_again();
  older->inner = std::exchange(record, std::move(outer));
}

bool is_older_kernel(const KernelFunctions& kernel) { return kernel.boxed == run_older; }

void follow_schema(const KernelFunctions& kernel, const Schema& schema) noexcept {
  static_cast<OlderKernel*>(kernel.context)->schema = &schema;
}

bool older_kernel_takes(const KernelFunctions& kernel, Args args) {
  const auto& older = *static_cast<const OlderKernel*>(kernel.context);
  const size_t known = kernel.signature->arguments.size();
  if (!std::ranges::equal(args.subspan(known), ListRef<Argument>(older.schema.load()->arguments).subspan(known),
                          [](const IValue& value, const Argument& added) { return added.default_value == value; }))
    return false;
  const KernelRecord& inner = *older.inner;
  return inner.when == nullptr || condition_takes(inner.when, inner.functions, args.first(known));
}

}  // namespace keyway::detail
