// The ABI's functions through which an extension calls an operator.
#include <absl/container/inlined_vector.h>
#include <keyway/call.h>
#include <keyway/container_traits.h>

#include "host_abi.h"
#include "stable_values.h"

namespace keyway::pytorch {
namespace {

using Handle = TorchTensor*;
using Values = absl::InlinedVector<IValue, 8>;

bool is_carried(const Type& type) {
  using Kind = Type::Kind;
  // A generator is only ever None here.
  if (type.kind == Kind::Optional && type.items[0].name == "Generator") return true;
  if (type.kind == Kind::Optional || type.kind == Kind::List) return is_carried(type.items[0]);
  if (type.kind == Kind::Complex || type.kind == Kind::Scalar) return false;
  return type.kind <= Kind::Layout || type.name == "MemoryFormat" || type.name == "DeviceIndex";
}

OperatorHandle find_called(const std::string& name) try { return find_op(name); } catch (const Error&) {
  fail(ErrorCode::NoKernel, "It calls ", name,
       ", which Keyway does not have. Define that operator, and give it a kernel.");
}

void call_with_words(std::string_view name, std::string_view overload, Word* stack) {
  const OperatorHandle op = find_called(overload.empty() ? std::string(name) : concat(name, ".", overload));
  const Schema& schema = op.schema();
  check_carried(schema);
  WordReader reader;
  Values args;
  for (size_t i = 0; i < schema.arguments.size(); ++i)
    args.push_back(reader.take(schema.arguments[i].type, stack[i], false));
  reader.finish();
  Values results(schema.results.size());
  op.call_boxed(args, results);
  for (size_t i = 0; i < results.size(); ++i) stack[i] = to_word(schema.results[i].type, std::move(results[i]), false);
}

// The stack has no Scalar, so an operator with one has a function of its own. This serves those that return a tensor.
Tensor call_for_tensor(const char* name, std::initializer_list<IValue> args) {
  IValue result;
  find_called(name).call_boxed(Args(args.begin(), args.size()), {&result, 1});
  return std::move(result).to<Tensor>();
}

Handle call_for_handle(const char* name, std::initializer_list<IValue> args) {
  return new TorchTensor{call_for_tensor(name, args)};
}

IValue ints(const int64_t* numbers, int64_t count) { return ListRef<int64_t>(numbers, static_cast<size_t>(count)); }

// These are for optional arguments, which are null or point to their number.
IValue dtype_at(const int32_t* number) { return number != nullptr ? to_dtype(*number) : IValue(); }
IValue layout_at(const int32_t* number) { return number != nullptr ? to_layout(*number) : IValue(); }
IValue device_at(const int32_t* type, int32_t index) { return type != nullptr ? to_device({index, *type}) : IValue(); }

template <detail::Literal Name>
void add_maker(HostFunctions& functions) {
  functions.add(concat("aoti_torch_aten_", std::string_view(Name.text).substr(6)),
                [](Handle self, const int64_t* size, int64_t dim, int32_t* dtype, int32_t* layout, int32_t* device,
                   int32_t index, int32_t* /*pin_memory*/) {
                  return call_for_handle(Name.text, {self->tensor, ints(size, dim), dtype_at(dtype), layout_at(layout),
                                                     device_at(device, index), IValue()});
                });
}

void add_operators(HostFunctions& functions) {
  add_maker<"aten::new_empty">(functions);
  add_maker<"aten::new_zeros">(functions);
  functions.add("aoti_torch_aten_full", [](const int64_t* size, int64_t dim, double value, int32_t* dtype,
                                           int32_t* layout, int32_t* device, int32_t index, int32_t* /*pin_memory*/) {
    return call_for_handle(
        "aten::full", {ints(size, dim), value, dtype_at(dtype), layout_at(layout), device_at(device, index), IValue()});
  });
  functions.add("aoti_torch_aten_fill__Scalar",
                [](Handle self, double value) { call_for_tensor("aten::fill_.Scalar", {self->tensor, value}); });
  functions.add("aoti_torch_zero_", [](Handle self) { call_for_tensor("aten::zero_", {self->tensor}); });
  functions.add("aoti_torch_copy_", [](Handle self, Handle source, int32_t /*non_blocking*/) {
    call_for_tensor("aten::copy_", {self->tensor, source->tensor});
  });
  functions.add("aoti_torch_clone", [](Handle self) { return call_for_handle("aten::clone", {self->tensor}); });
  functions.add("aoti_torch_aten_narrow", [](Handle self, int64_t dim, int64_t start, int64_t length) {
    return call_for_handle("aten::narrow", {self->tensor, dim, start, length});
  });
  functions.add("aoti_torch_aten_amax", [](Handle self, const int64_t* dims, int64_t count, int32_t keepdim) {
    return call_for_handle("aten::amax", {self->tensor, ints(dims, count), keepdim != 0});
  });
  // An alpha of 1 is passed as an int, so that integer tensors stay so.
  functions.add("aoti_torch_aten_subtract_Tensor", [](Handle self, Handle other, double alpha) {
    return call_for_handle("aten::subtract.Tensor", {self->tensor, other->tensor, alpha == 1 ? IValue(1) : alpha});
  });
  functions.add("aoti_torch_aten_pad", [](Handle self, const int64_t* pad, int64_t count, const char* mode,
                                          double* value) {
    return call_for_handle("aten::pad", {self->tensor, ints(pad, count), mode, value != nullptr ? *value : IValue()});
  });
}

}  // namespace

void check_carried(const Schema& schema) {
  for (const std::vector<Argument>* parts : {&schema.arguments, &schema.results}) {
    for (const Argument& part : *parts) {
      if (!is_carried(part.type))
        fail(ErrorCode::TypeMismatch, schema.full_name(), ": PyTorch's stable ABI cannot carry its ", part.type, ".");
    }
  }
}

void add_call_functions(HostFunctions& functions) {
  // The later forms of this function have more arguments, for versions that make no difference here.
  for (const char* name : {"aoti_torch_call_dispatcher", "torch_call_dispatcher", "torch_call_dispatcher_v2"})
    functions.add(name,
                  [](const char* op, const char* overload, Word* stack) { call_with_words(op, overload, stack); });
  add_operators(functions);
}

}  // namespace keyway::pytorch
