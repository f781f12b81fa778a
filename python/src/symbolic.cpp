#include "symbolic.h"

#include <absl/cleanup/cleanup.h>
#include <keyway/call.h>
#include <keyway/container_traits.h>
#include <keyway/detail/bridged_op.h>
#include <keyway/detail/symbolic_shapes.h>
#include <keyway/effects.h>
#include <keyway/explain.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "small_types.h"
#include "values.h"

namespace keyway::python {

PyObject* call_diverter = nullptr;

namespace {

// Arithmetic on Python's objects, by the methods of a keyway.shapes.Sizes. A handle is a place in a list of objects.
class PythonArithmetic final : public detail::SizeArithmetic {
 public:
  explicit PythonArithmetic(nb::handle sizes) : sizes_(sizes) {}

  int64_t handle_of(nb::handle object) {
    objects_.push_back(nb::borrow(object));
    return std::ssize(objects_) - 1;
  }
  nb::object object_of(int64_t handle) const { return objects_[static_cast<size_t>(handle)]; }
  // The value of a plain int.
  std::optional<int64_t> plain(int64_t handle) const {
    int64_t value = 0;
    const nb::object object = object_of(handle);
    return PyLong_Check(object.ptr()) && nb::try_cast(object, value) ? std::optional(value) : std::nullopt;
  }

  int64_t constant(int64_t value) override { return handle_of(nb::int_(value)); }

  std::optional<int64_t> apply(Operation operation, int64_t a, int64_t b) override {
    if (const auto left = plain(a), right = plain(b); left && right) {
      const std::optional<int64_t> result = SizeArithmetic::apply(operation, *left, *right);
      return result ? std::optional(constant(*result)) : std::nullopt;
    }
    const nb::object left = object_of(a);
    const nb::object right = object_of(b);
    if (operation == Operation::Add) return handle_of(left + right);
    if (operation == Operation::Subtract) return handle_of(left - right);
    if (operation == Operation::Multiply) return handle_of(left * right);
    if (operation == Operation::Divide) return handle_of(left.floor_div(right));
    return handle_of(sizes_.attr(operation == Operation::Min ? "minimum" : "maximum")(left, right));
  }

  bool require(int64_t a, Relation relation, int64_t b) override {
    if (const auto left = plain(a), right = plain(b); left && right)
      return SizeArithmetic::require(*left, relation, *right);
    constexpr const char* kSigns[] = {"==", "!=", ">="};
    return nb::cast<bool>(sizes_.attr("require")(object_of(a), kSigns[static_cast<size_t>(relation)], object_of(b)));
  }

  bool is_one(int64_t size) override {
    const std::optional<int64_t> value = plain(size);
    return value ? *value == 1 : nb::cast<bool>(sizes_.attr("is_one")(object_of(size)));
  }

  std::string text(int64_t size) override { return nb::str(nb::handle(object_of(size))).c_str(); }

 private:
  nb::handle sizes_;
  std::vector<nb::object> objects_;
};

// Applies the shape rule of the overload `op` to `args`, in which stand-ins take the place of tensors. For each result
// it returns the dtype, or None for a number, and a list of the sizes.
nb::list apply_rule(const std::string& op, const nb::list& args, nb::handle sizes) {
  const OperatorHandle handle = find_op(op);
  const std::optional<ShapeRule> rule = shape_rule_of(handle);
  if (!rule) fail(ErrorCode::NotFound, op, " has no shape rule.");
  PythonArithmetic arithmetic(sizes);
  std::vector<std::vector<int64_t>> lists(args.size());
  const auto argument = [&](size_t index) -> detail::RuleArgument {
    const nb::object value = args[index];
    if (value.is_none()) return {.is_none = true};
    const Type& declared = handle.schema().arguments[index].type;
    const Type::Kind kind = (declared.kind == Type::Kind::Optional ? declared.items[0] : declared).kind;
    if (kind == Type::Kind::Int) return {.number = arithmetic.handle_of(value)};
    if (kind == Type::Kind::DType) return {.dtype = dtype_from(value)};
    if (kind == Type::Kind::TensorOptions) return {.dtype = nb::cast<TensorOptions>(value).dtype()};
    const bool is_tensor = kind == Type::Kind::Tensor;
    if (lists[index].empty()) {
      for (const nb::handle size : is_tensor ? nb::object(value.attr("shape")) : value)
        lists[index].push_back(arithmetic.handle_of(size));
    }
    return {.dtype = is_tensor ? dtype_from(value.attr("dtype")) : DType(), .sizes = lists[index]};
  };
  nb::list results;
  for (const ResultShape& result : detail::evaluate(*rule, argument, arithmetic)) {
    const std::optional<DType> dtype = result.dtype;
    const Dims& handles = result.sizes;
    const Type& type = handle.schema().results[results.size()].type;
    nb::list shape;
    for (size_t dim = 0; dim < handles.size(); ++dim) {
      nb::object size = arithmetic.object_of(handles[dim]);
      if (result.unknown[dim]) {
        const nb::object bound = arithmetic.plain(handles[dim]) == INT64_MAX ? nb::none() : size;
        size = dtype ? sizes.attr("unknown_size")(bound) : sizes.attr("unknown_number")(to_string(type), bound);
      }
      shape.append(size);
    }
    results.append(nb::make_tuple(dtype ? dtype_object(*dtype) : nb::none(), shape));
  }
  return results;
}

// Chooses the overload as a call would. Returns its name, a value for each of its arguments, the same with Meta for
// each device, and the kind and the rank of the kernel that it would run on Meta.
nb::object bind_on_meta(const std::string& name, const nb::tuple& args, const nb::dict& keywords) {
  std::vector<IValue> values;
  for (const nb::handle each : args) values.push_back(value_from(each));
  std::vector<NamedArg> named;
  for (const auto& [key, value] : keywords)
    named.push_back({.name = std::string(text_of(key)), .value = value_from(value)});
  const BoundCall call = bind_call(name, values, named);
  std::vector<IValue> on_meta;
  on_meta.reserve(call.args.size());
  for (const IValue& value : call.args) {
    on_meta.push_back(map_leaves(value, [](const IValue& leaf) -> IValue {
      if (leaf.kind() == IValue::Kind::TensorOptions) return leaf.to<TensorOptions>().device(Device(kMeta));
      return leaf.kind() == IValue::Kind::Device ? IValue(Device(kMeta)) : leaf;
    }));
  }
  const Explanation found = in_keyway([&] {
    const ThreadStateGuard only_meta({.included = kMeta});
    return explain(call.op, on_meta);
  });
  const Explanation::Kernel kernel = found.served ? found.path.back() : Explanation::Kernel();
  return nb::make_tuple(call.op.name(), to_python(list(call.args)), to_python(list(on_meta)), concat(kernel.kind),
                        kernel.rank);
}

}  // namespace

void bind_symbolic(nb::module_& module) {
  module.def("apply_rule", apply_rule);
  module.def("bind_on_meta", bind_on_meta);
  module.def("rule_text", [](const std::string& op) {
    const std::optional<ShapeRule> rule = shape_rule_of(find_op(op));
    return rule ? std::optional(rule->text()) : std::nullopt;
  });
  module.def("batched_arguments", [](const std::string& op) {
    const OperatorHandle handle = find_op(op);
    nb::dict batched;
    if (const std::optional<ShapeRule> rule = shape_rule_of(handle)) {
      for (const auto& [index, own_dims] : rule->batched_arguments())
        batched[handle.schema().arguments[index].name.c_str()] = own_dims;
    }
    return batched;
  });
  module.def("is_pure", [](const std::string& op) { return is_pure(find_op(op)); });
  module.def("is_elementwise", [](const std::string& op) { return detail::is_elementwise(find_op(op)); });
  module.def("functional_form_of", [](const std::string& op) { return detail::functional_form_of(find_op(op)); });
  nb::class_<detail::BridgedOp>(module, "BridgedOp")
      .def("__init__", [](detail::BridgedOp* self, const std::string& op,
                          size_t order) { new (self) detail::BridgedOp(find_op(op), order); })
      .def_prop_ro("schema", &detail::BridgedOp::schema)
      .def("needs", [](const detail::BridgedOp& self) {
        const auto [kept, constant] = self.needs();
        return nb::make_tuple(to_python(kept), to_python(constant));
      });
  // Calls `body` with call_diverter set. The diverter must be the same function each time, and last for the process.
  module.def("with_diverter", [](nb::handle diverter, const nb::callable& body) {
    static size_t running = 0;
    call_diverter = diverter.ptr();
    ++running;
    const absl::Cleanup end = [] { call_diverter = --running == 0 ? nullptr : call_diverter; };
    return body();
  });
}

}  // namespace keyway::python
