// The C interface's look-ups and calls. A KwOperator is an operator's DispatchTable.
#include <keyway/plugin.h>

#include "c_api/c_errors.h"

using namespace keyway;
using detail::array_of;
using detail::caught;
using detail::given;

namespace {

OperatorHandle handle_of(const KwOperator* op) {
  return OperatorHandle(given(reinterpret_cast<const detail::DispatchTable*>(op), "the operator"));
}

KwError* run(const KwCall* call, bool redispatch) {
  return caught([&] {
    const OperatorHandle op = handle_of(given(call, "the call").op);
    const Args args = array_of<const IValue>(call->args, call->arg_count, "the arguments");
    const Results results = array_of<IValue>(call->results, call->result_count, "the results");
    redispatch ? op.redispatch_boxed(TensorTypeSet::from_bits(call->below), args, results)
               : op.call_boxed(args, results);
  });
}

}  // namespace

KwError* keyway_find_id(const char* name, int32_t* id) {
  return caught(
      [&] { given(id, "the output") = static_cast<int32_t>(find_type_id(detail::text_of(name, "the name")).index()); });
}

KwError* keyway_find_op(const char* name, const KwOperator** op) {
  return caught([&] {
    given(op, "the output") = reinterpret_cast<const KwOperator*>(&find_op(detail::text_of(name, "the name")).table());
  });
}

const char* keyway_op_name(const KwOperator* op) { return op != nullptr ? handle_of(op).name().c_str() : ""; }

KwError* keyway_op_schema(const KwOperator* op, KwValue* to) {
  return caught([&] { detail::value_of(to) = to_string(handle_of(op).schema()); });
}

KwError* keyway_call(const KwCall* call) { return run(call, false); }

KwError* keyway_redispatch(const KwCall* call) { return run(call, true); }

KwError* keyway_with_ids(uint64_t included, uint64_t excluded, KwError* (*body)(void*), void* context) {
  if (body == nullptr) return keyway_error_new(KEYWAY_INVALID_ARGUMENT, "The pointer to the body is null.");
  const IncludeGuard with(TensorTypeSet::from_bits(included));
  const ExcludeGuard without(TensorTypeSet::from_bits(excluded));
  return body(context);
}

KwError* keyway_load_plugin(const char* path) {
  return caught([&] {
    if (path != nullptr) return void(load_plugin(path));
    for (const Error& failure : load_default_plugins()) throw Error(failure);
  });
}
