#include "model_calls.h"

#include <absl/hash/hash.h>
#include <keyway/call.h>
#include <keyway/container_traits.h>
#include <keyway/cpu_fallback.h>
#include <keyway/parallel.h>
#include <keyway/shapes.h>
#include <nanobind/stl/string.h>

#include "call/scratch.h"
#include "small_types.h"
#include "values.h"

namespace keyway::python {
namespace {

Dims dims_from(nb::handle numbers) {
  absl::InlinedVector<int64_t, 8> dims;
  for (PyObject* number : items_of(numbers)) dims.push_back(index_from(number));
  return ListRef<int64_t>(dims.data(), dims.size());
}

const Tensor& own_tensor(nb::handle object) {
  const TensorObject* own = as_tensor_object(object);
  if (own == nullptr) fail(ErrorCode::TypeMismatch, "A keyway.Tensor is needed.");
  return own->tensor;
}

// A kernel that keeps its result, as one with a scratch buffer does, may write to it while the model still needs it.
void copy_if_kept(IValue& result, Args args) {
  if (!result.is_tensor() || !result.to<Tensor>().defined() || !result.to<Tensor>().has_storage()) return;
  const Tensor& tensor = result.to<Tensor>();
  bool is_kept = tensor.use_count() > 1 || tensor.storage()->use_count() > 1;
  for (size_t i = 0; is_kept && i < args.size(); ++i)
    for_each_tensor(args[i], [&](const Tensor& given) { is_kept = is_kept && given.storage() != tensor.storage(); });
  if (is_kept) result = clone(tensor);
}

// One node's call of one operator on a device. `value_type` is the class of keyway/torch/_models/values.py.
class DeviceCall {
 public:
  // `args` are all the schema's, with `...` for each that is known only as the model runs.
  DeviceCall(const std::string& op, Device device, const nb::list& args, nb::object value_type)
      : op_(find_op(op)), backend_(device.type()), value_type_(std::move(value_type)), source_(nb::cast(op_.name())) {
    if (args.size() != op_.argument_count()) fail(ErrorCode::TypeMismatch, op, " has other arguments in Keyway.");
    for (const nb::handle each : args)
      constants_.push_back(each.is(nb::ellipsis()) ? std::nullopt : std::optional(argument(constants_.size(), each)));
  }

  bool has_kernel() const { return detail::has_kernel_for(op_, backend_, std::nullopt); }

  // Returns NotImplemented if no kernel takes the call. `operands` stand for the `...`, in order.
  nb::object run(const nb::tuple& operands) const {
    nb::object returned = nb::not_implemented();
    if (!has_kernel()) return returned;
    detail::with_scratch(constants_.size(), [&](std::span<IValue> args) {
      for (size_t i = 0, next = 0; i < args.size(); ++i)
        args[i] = constants_[i] ? detail::Boxes::borrow(*constants_[i]) : argument(i, operands[next++]);
      detail::with_scratch(op_.result_count(), [&](Results results) {
        const bool has_run = in_keyway([&] {
          if (!detail::has_kernel_for(op_, backend_, Args(args))) return false;
          op_.call_boxed(Args(args), results);
          for (IValue& result : results) copy_if_kept(result, Args(args));
          return true;
        });
        if (!has_run) return;
        returned = results.size() == 1 ? given_back(results[0]) : given_back(list(Args(results)));
      });
    });
    return returned;
  }

 private:
  IValue taken(nb::handle object) const {
    if (object.type().is(value_type_))
      return own_tensor(checked(PyObject_CallMethodNoArgs(object.ptr(), interned<"on_device">())));
    if (!is_sequence(object)) return value_from(object);
    std::vector<IValue> items;
    for (PyObject* item : items_of(object)) items.push_back(taken(item));
    return list(items);
  }

  IValue argument(size_t index, nb::handle object) const {
    const Argument& declared = op_.schema().arguments[index];
    IValue value = taken(object);
    if (declared.type.accepts(value)) return value;
    if (std::optional<IValue> converted = detail::converted_for(declared.type, value)) return *std::move(converted);
    fail(ErrorCode::TypeMismatch, op_.name(), " takes ", declared.type, " as '", declared.name, "', not ",
         value.type_name(), ".");
  }

  nb::object given_back(const IValue& result) const {
    if (result.kind() == IValue::Kind::List) {
      nb::list items;
      for (size_t i = 0; i < result.size(); ++i) items.append(given_back(result.at(i)));
      return items;
    }
    nb::object object = to_python(result);
    if (as_tensor_object(object) == nullptr) return object;
    if (const Tensor& tensor = own_tensor(object); tensor.backend() != backend_)
      fail(ErrorCode::BadKernel, op_.name(), ": its kernel for ", backend_, " returned ", describe(tensor), ".");
    return value_type_(source_, nb::none(), object);
  }

  OperatorHandle op_;
  TensorTypeId backend_;
  nb::object value_type_;
  nb::object source_;
  std::vector<std::optional<IValue>> constants_;
};

// The strides of dimensions that have one element do not count, and with None for `strides` none do.
bool has_form(nb::handle object, nb::handle dtype, nb::handle sizes, nb::handle strides) {
  const Tensor& tensor = own_tensor(object);
  if (!dtype_object(tensor.dtype()).is(dtype) || tensor.sizes() != dims_from(sizes)) return false;
  if (strides.is_none() || tensor.numel() == 0) return true;
  const Dims wanted = dims_from(strides);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (tensor.sizes()[i] != 1 && tensor.strides()[i] != wanted[i]) return false;
  }
  return true;
}

// `offset` counts from the first element of `base`.
nb::object view_of(nb::handle base, nb::handle sizes, nb::handle strides, int64_t offset) {
  const Tensor& tensor = own_tensor(base);
  return tensor_object(tensor.view(
      {.sizes = dims_from(sizes), .strides = dims_from(strides), .offset = tensor.storage_offset() + offset}));
}

// A 64-bit hash of host memory, which holds within one process.
uint64_t fingerprint(uintptr_t address, int64_t bytes) {
  constexpr int64_t kChunk = int64_t{1} << 20U;
  const auto hash_chunk = [&](int64_t index) -> uint64_t {
    const auto size = static_cast<size_t>(std::min(kChunk, bytes - (index * kChunk)));
    return absl::HashOf(index, std::string_view(std::bit_cast<const char*>(address) + (index * kChunk), size));
  };
  if (bytes <= kChunk) return hash_chunk(0);
  std::atomic<uint64_t> sum = 0;
  const WithoutGil unlocked;
  parallel_for(0, (bytes + kChunk - 1) / kChunk, 1, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) sum += hash_chunk(index);
  });
  return sum;
}

}  // namespace

void bind_model_calls(nb::module_& module) {
  nb::class_<DeviceCall>(module, "DeviceCall")
      .def(nb::init<const std::string&, Device, const nb::list&, nb::object>())
      .def("has_kernel", &DeviceCall::has_kernel)
      .def("run", &DeviceCall::run);
  module.def("has_kernel", [](const std::string& op, Device device) {
    return detail::has_kernel_for(find_op(op), device.type(), std::nullopt);
  });
  module.def("has_form", has_form, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none());
  module.def("view_of", view_of);
  module.def("fingerprint", fingerprint);
  module.def("has_layers", [] { return in_keyway([] { return !thread_state().included.empty(); }); });
  module.def("apply_fallback_policy", [](const std::string& op, Device device, bool has_declined) {
    detail::apply_fallback_policy(op, device.type(), has_declined);
  });
  module.def("count_call", [](const std::string& op, Device device, int64_t bytes_to_cpu) {
    detail::count_call(device.type(), {.op = op, .bytes_to_cpu = bytes_to_cpu});
  });
  module.def("count_bytes_from_cpu", [](const std::string& op, Device device, int64_t bytes) {
    detail::count_bytes(device.type(), {.op = op, .bytes_from_cpu = bytes});
  });
}

}  // namespace keyway::python
