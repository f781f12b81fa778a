// Python objects as IValues.
#include <keyway/container_traits.h>

#include "dlpack_import.h"
#include "numpy_arrays.h"
#include "small_types.h"
#include "torch_tensors.h"
#include "values.h"

namespace keyway::python {
namespace {

using Value = IValue::Kind;

IValue integer_from(nb::handle object) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) fail_unnamed(ErrorCode::InvalidArgument, "An int does not fit in int64.");
  if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return number;
}

// A call with more sources than this has an index of them.
constexpr size_t kFewSources = 16;

}  // namespace

// Not inlined, since a compiler would take it for a rare branch of its caller, and compile it for size.
[[gnu::noinline]] IValue Arguments::borrow_other(nb::handle object) {
  if (!is_known_numpy_array(object) && !is_known_torch_tensor(object)) return take(object);
  return detail::Boxes::borrow_handle(Value::Tensor, *import_array(object));
}

[[gnu::noinline]] IValue Arguments::convert(nb::handle object, size_t depth) {
  PyObject* const raw = object.ptr();
  if (const TensorObject* own = as_tensor_object(object)) return take_own(object, *own);
  if (object.is_none()) return {};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return integer_from(object);
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyList_Check(raw) || PyTuple_Check(raw) || PyDict_Check(raw)) return convert_container(object, depth);
  if (PyUnicode_Check(raw)) {
    // Surrogates are encoded, so that any bytes which came from a kernel, or from a file's name, go back as they were.
    const nb::bytes bytes(checked(PyUnicode_AsEncodedString(raw, "utf-8", "surrogateescape")));
    return std::string_view(bytes.c_str(), bytes.size());
  }
  if (const Tensor* tensor = import_array(object)) return *tensor;
  if (PyFloat_Check(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyComplex_Check(raw)) return std::complex<double>(PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw));
  if (is_numpy_scalar(object)) {
    // Only a tensor can hold the largest uint64s. A long double's item is itself.
    const nb::object item = object.attr("item")();
    if (PyLong_Check(item.ptr()) && item > nb::int_(INT64_MAX)) return *import_array(object.attr("__array__")());
    if (!is_numpy_scalar(item)) return convert(item, depth);
  }
  if (std::optional<IValue> value = small_value(object)) return *std::move(value);
  if (PyIndex_Check(raw) != 0) return integer_from(object);
  fail_unnamed(ErrorCode::TypeMismatch, "Keyway has no type for a Python ", Py_TYPE(raw)->tp_name, ".");
}

// Converts a list, tuple or dict. It works from a snapshot, since converting an item can run Python code.
IValue Arguments::convert_container(nb::handle object, size_t depth) {
  if (depth == kMaxNesting)
    fail_unnamed(ErrorCode::Limit, "A value is nested too deeply: the limit is ", kMaxNesting, ".");
  if (PyDict_Check(object.ptr())) {
    std::vector<std::pair<IValue, IValue>> entries;
    for (const nb::handle entry : nb::borrow<nb::dict>(object).items()) {
      IValue key = convert(entry[0], depth + 1);
      entries.emplace_back(std::move(key), convert(entry[1], depth + 1));
    }
    return dict(entries);
  }
  std::vector<IValue> items;
  for (const nb::handle item : nb::tuple(object)) items.push_back(convert(item, depth + 1));
  return PyList_Check(object.ptr()) ? list(items) : tuple(items);
}

// A tensor over another library's memory is treated on each call as that library's array would be.
const Tensor& Arguments::take_own(nb::handle object, const TensorObject& own) {
  note_own();
  nb::handle lender = own.lender != nullptr && own.tensor.storage().get() == own.lent ? own.lender : nullptr;
  if (!lender && is_lent(own.tensor)) lender = lender_of_storage(*own.tensor.storage())->array;
  // This asks such a library to order its latest work before ours.
  if (lender && !own.tensor.device().is_cpu() && exchange_api_of(lender) == nullptr)
    import_dlpack(is_torch_tensor(lender) ? lender.attr("detach")() : nb::borrow(lender));
  return add_source({.object = nb::borrow(object), .kind = Kind::Keyway, .imported = {own.tensor}, .lender = lender});
}

const Tensor* Arguments::import_array(nb::handle object) {
  // An array that is given twice, as an input and as `out`, is one tensor. A long list is not searched.
  for (size_t i = 0; i < std::min(sources_.size(), kFewSources); ++i) {
    if (sources_[i].object.is(object)) return &sources_[i].imported.tensor;
  }
  Kind kind = Kind::Other;
  Imported imported;
  if (is_known_numpy_array(object) || is_numpy_array(object)) {
    kind = Kind::NumPy;
    imported = from_numpy(object);
  } else if (is_torch_tensor(object)) {
    kind = Kind::Torch;
    imported = from_torch(object);
  } else if (is_array(object)) {
    imported = import_dlpack(object);
  } else {
    return nullptr;
  }
  const Device device = imported.tensor.device();
  const bool is_copy = imported.copied_since != nullptr;
  if (is_copy && !device.is_cpu()) streams_.add(object, device);  // the copy was made on the library's stream
  has_copied_ = has_copied_ || is_copy;
  const bool lends = !is_copy && (kind == Kind::Torch || !device.is_cpu());
  const uint64_t shape = shape_hash(imported.tensor);
  return &add_source({.object = nb::borrow(object),
                      .kind = kind,
                      .imported = std::move(imported),
                      .shape = shape,
                      .lender = lends ? object : nb::handle()});
}

const Tensor& Arguments::add_source(Source source) {
  if (const Tensor& tensor = source.imported.tensor; is_lent(tensor)) {
    // The storage may be older than this array, which was then exported from it.
    const nb::handle first = lender_of_storage(*tensor.storage())->array;
    if (source.kind != Kind::Torch || !first.is(source.object)) check_torch_memory(*tensor.storage());
    if (!source.lender) source.lender = first;
  }
  if (source.lender) {
    has_lenders_ = true;
    if (const Device device = source.imported.tensor.device(); !device.is_cpu()) streams_.add(source.lender, device);
  }
  sources_.push_back(std::move(source));
  if (sources_.size() > kFewSources) {
    const size_t first = index_ ? sources_.size() - 1 : 0;
    if (!index_) index_ = std::make_unique<decltype(index_)::element_type>();
    for (size_t i = first; i < sources_.size(); ++i) {
      const Tensor& tensor = sources_[i].imported.tensor;
      index_->try_emplace(&tensor.impl(), i);
      if (sources_[i].lender) index_->try_emplace(tensor.storage().get(), i);
    }
  }
  return sources_.back().imported.tensor;
}

template <class Matches>
const Arguments::Source* Arguments::find_source(const void* key, const Matches& matches) const {
  if (!index_) {
    const auto* found = std::ranges::find_if(sources_, matches);
    return found != sources_.end() ? found : nullptr;
  }
  const auto found = index_->find(key);
  return found != index_->end() && matches(sources_[found->second]) ? &sources_[found->second] : nullptr;
}

const Arguments::Source* Arguments::source_of(const Tensor& tensor) const {
  return find_source(&tensor.impl(), [&](const Source& source) { return source.imported.tensor.is_same(tensor); });
}

const Arguments::Source* Arguments::lender_of(const Tensor& tensor) const {
  if (!has_lenders_ || !tensor.has_storage() || tensor.numel() == 0) return nullptr;
  return find_source(tensor.storage().get(), [&](const Source& source) {
    return source.lender && source.imported.tensor.storage() == tensor.storage();
  });
}

[[gnu::noinline]] void Arguments::check_writes(const OperatorHandle& op, Args args) const {
  for (size_t i = 0; i < args.size(); ++i) {
    const Argument& declared = op.schema().arguments.at(i);
    if (!declared.type.writes() || !declared.type.accepts(args[i])) continue;
    for_each_tensor(declared.type, args[i], [&](const Tensor& tensor, const Alias& alias) {
      const Source* source = alias.writes ? source_of(tensor) : nullptr;
      if (source == nullptr) return;
      if (source->imported.copied_since != nullptr) {
        fail(ErrorCode::InvalidArgument, op.name(), " cannot write to argument '", declared.name, "': the array ",
             source->imported.copied_since, ". Write to a contiguous array, and copy from that.");
      }
      if (source->lender && is_torch_tensor(source->lender)) note_torch_write(source->lender);
      const Lender* first = is_lent(tensor) ? lender_of_storage(*tensor.storage()) : nullptr;
      if (first != nullptr && first->torch_storage && !first->array.is(source->lender)) note_torch_write(first->array);
    });
  }
}

void Arguments::end_loans() const noexcept {
  for (const Source& source : sources_) {
    if (source.imported.loan != nullptr) end_loan_with_call(source.imported);
  }
}

bool is_array(nb::handle object) {
  if (object.is_type() || is_numpy_scalar(object)) return false;
  return exchange_api_of(object) != nullptr || nb::hasattr(object, "__dlpack__");
}

IValue value_from(nb::handle object) {
  Arguments arguments;
  IValue value = arguments.take(object);
  arguments.streams_.bring_home();
  return value;
}

nb::object with_scalars_as_arrays(nb::handle object) {
  const auto as_array = [](nb::handle each) {
    return is_numpy_scalar(each) ? each.attr("__array__")() : nb::borrow(each);
  };
  if (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr())) return as_array(object);
  nb::list items;
  for (const nb::handle item : nb::tuple(object)) items.append(as_array(item));
  return PyList_Check(object.ptr()) ? nb::object(items) : nb::tuple(items);
}

}  // namespace keyway::python
