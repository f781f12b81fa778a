#include "torch_recorder.h"

#include "torch_tensors.h"

namespace keyway::python {
namespace {

bool holds_tensors(const Type& type) {
  return type.kind == Type::Kind::Tensor || (!type.items.empty() && holds_tensors(type.items[0]));
}

// `value`, with `change` applied to everything in its lists but None. The lists are new.
template <class Change>
nb::object map_items(nb::handle value, const Change& change) {
  if (!is_sequence(value)) return value.is_none() ? nb::none() : nb::object(change(value));
  nb::list items;
  for (const nb::handle item : items_of(value)) items.append(map_items(item, change));
  return items;
}

template <detail::Literal Name>
nb::object attribute(nb::handle object) {
  return checked(PyObject_GetAttr(object.ptr(), interned<Name>()));
}

// Takes the context, what TorchRecorder::record has gathered, and the inputs, which only autograd looks at.
PyObject* forward(PyObject* /*module*/, PyObject* const* args, Py_ssize_t /*count*/) {
  const auto gathered = items_of(args[1]);
  const bool failed = PyObject_SetAttr(args[0], interned<"record">(), gathered[0]) != 0 ||
                      PyObject_SetAttr(args[0], interned<"to_save">(), gathered[1]) != 0 ||
                      PyObject_SetAttr(args[0], interned<"materialize_grads">(), Py_False) != 0;
  return failed ? nullptr : Py_NewRef(gathered[2]);
}

}  // namespace

TorchRecorder::TorchRecorder(const detail::BridgedOp& op, nb::object overload, nb::object apply)
    : op_(op), overload_(std::move(overload)), apply_(std::move(apply)) {
  for (const std::vector<Argument>* parts : {&op.schema().arguments, &op.schema().results}) {
    for (const Argument& part : *parts) holds_tensors_.push_back(holds_tensors(part.type));
  }
}

nb::object TorchRecorder::record(nb::handle args, nb::handle kwargs, nb::object returned) const {
  const size_t argument_count = op_.schema().arguments.size();
  const nb::object values = items_of(args).size() == argument_count
                                ? nb::borrow(args)
                                : overload_.attr("values")(args, kwargs ? kwargs : nb::dict());
  const bool is_single = op_.schema().results.size() == 1;
  const nb::object results = is_single ? nb::make_tuple(returned) : returned;
  const detail::BridgedOp::Needs needs = op_.needs();

  nb::list hollow;  // the values, without their tensors
  nb::list kept;
  nb::list wanted;
  nb::list saved;
  nb::list outputs;
  nb::list apply_args;
  apply_args.append(nb::none());
  for (size_t i = 0; i < holds_tensors_.size(); ++i) {
    const bool is_argument = i < argument_count;
    const auto take_tensor = [&](nb::handle tensor) -> nb::object {
      if (is_argument) {
        const bool is_wanted = !needs.constant[i] && is_true(attribute<"requires_grad">(tensor));
        wanted.append(is_wanted);
        if (is_wanted) apply_args.append(tensor);
      } else {
        outputs.append(tensor);
      }
      if (!needs.kept[i])
        return nb::make_tuple(attribute<"shape">(tensor), attribute<"dtype">(tensor), attribute<"device">(tensor));
      saved.append(tensor);
      return nb::ellipsis();
    };
    // PyTorch takes a 0-d tensor for a number. The caller may change that, or a list, before the backward pass.
    const auto take_other = [](nb::handle item) {
      return is_torch_tensor(item) ? item.attr("item")() : nb::borrow(item);
    };
    const nb::handle value = is_argument ? items_of(values)[i] : items_of(results)[i - argument_count];
    hollow.append(holds_tensors_[i] ? map_items(value, take_tensor) : map_items(value, take_other));
    kept.append(static_cast<bool>(needs.kept[i]));
  }
  if (apply_args.size() == 1 || outputs.empty()) return returned;

  apply_args[0] = nb::make_tuple(nb::make_tuple(overload_, hollow, kept, wanted), nb::tuple(saved), nb::tuple(outputs));
  const nb::object linked =
      checked(PyObject_Vectorcall(apply_.ptr(), items_of(apply_args).data(), apply_args.size(), nullptr));
  const auto* next = items_of(linked).data();
  const auto result = [&](size_t i) {
    const nb::handle old = items_of(results)[i];
    return holds_tensors_[argument_count + i] ? map_items(old, [&](nb::handle) { return nb::borrow(*next++); })
                                              : nb::borrow(old);
  };
  if (is_single) return result(0);
  nb::list all;
  for (size_t i = 0; i < items_of(results).size(); ++i) all.append(result(i));
  return nb::tuple(all);
}

void bind_torch_recorder(nb::module_& module) {
  nb::class_<TorchRecorder>(module, "TorchRecorder")
      .def(nb::init<const detail::BridgedOp&, nb::object, nb::object>())
      .def("record", &TorchRecorder::record, nb::arg(), nb::arg(), nb::arg().none());
  static PyMethodDef functions[] = {{"torch_forward", _PyCFunction_CAST(forward), METH_FASTCALL, nullptr}, {}};
  if (PyModule_AddFunctions(module.ptr(), functions) != 0) throw nb::python_error();
}

}  // namespace keyway::python
