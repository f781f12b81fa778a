// Python objects as IValues, which arguments.cpp makes, and IValues as Python objects, which results.cpp makes.
#pragma once

#include <absl/container/inlined_vector.h>
#include <keyway/operator.h>

#include <unordered_map>

#include "call_streams.h"
#include "guards.h"
#include "imported.h"
#include "interpreter.h"
#include "tensor_object.h"

namespace keyway::python {

// Converts the arguments of one call, and remembers where each tensor came from, so that results can go back as that
// kind.
class Arguments {
 public:
  // `direct` are objects that outlive this one, such as a call's own arguments.
  explicit Arguments(std::span<PyObject* const> direct = {}) : direct_(direct) {}
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments() {
    if (!streams_.empty()) end_loans();
  }

  // Converts an object to a value that owns what it holds.
  IValue take(nb::handle object) { return convert(object, 0); }
  // Converts one of the direct objects, from which the result may borrow.
  IValue borrow(size_t index) {
    const TensorObject* own = as_tensor_object(direct_[index]);
    if (own == nullptr || own->has_lender()) return borrow_other(direct_[index]);
    note_own();
    return detail::Boxes::borrow_handle(IValue::Kind::Tensor, own->tensor);
  }

  // Prepares for a call's writes. It is an error if the call would write to a tensor that is only a copy of the
  // caller's array.
  void prepare_writes(const OperatorHandle& op, Args args) const {
    if (has_copied_ || has_lenders_) check_writes(op, args);
  }

  // Runs code that uses the arguments, on the streams that they call for.
  template <class Body>
  void on_streams(const Body& body) const {
    streams_.empty() ? body() : streams_.run(body);
  }
  // As on_streams, but also as in_keyway.
  template <class Body>
  void run(const Body& body) const {
    in_keyway([&] { on_streams(body); });
  }

  // A tensor that was an argument comes back as that object. Any other is of the first tensor argument's kind, if that
  // can hold it, and else a keyway.Tensor.
  nb::object give_back(const IValue& result) const;
  // Converts a call's results to None, the one result, or a tuple. It may empty `results`.
  nb::object give_back_all(Results results) const {
    return results.size() == 1 ? give_back_one(results[0]) : give_back_several(results);
  }
  // Makes a keyway.Tensor of a result, whatever the arguments were.
  nb::object give_back_own(Tensor tensor) const;

  // Whether any array had to be copied.
  bool has_copied() const { return has_copied_; }

 private:
  friend IValue value_from(nb::handle object);

  enum class Kind : uint8_t { Keyway, NumPy, Torch, Other };
  struct Source {
    nb::object object;
    Kind kind;
    Imported imported;
    uint64_t shape = 0;   // a hash of it, from before the call
    nb::handle lender{};  // see TensorObject::lender; `object` keeps it alive
  };

  void note_own() { is_own_first_ = is_own_first_ || sources_.empty(); }
  IValue borrow_other(nb::handle object);
  IValue convert(nb::handle object, size_t depth);
  IValue convert_container(nb::handle object, size_t depth);
  const Tensor& take_own(nb::handle object, const TensorObject& own);
  // Imports another library's array, or returns null if `object` is not one. The tensor lasts as long as this object,
  // but its handle may move.
  const Tensor* import_array(nb::handle object);
  const Tensor& add_source(Source source);
  void check_writes(const OperatorHandle& op, Args args) const;
  void end_loans() const noexcept;

  // These give the first source of that very tensor, and the first whose lender has its storage, or null.
  const Source* source_of(const Tensor& tensor) const;
  const Source* lender_of(const Tensor& tensor) const;
  template <class Matches>
  const Source* find_source(const void* key, const Matches& matches) const;

  nb::object give_back_one(IValue& result) const {
    return result.is_tensor() ? give_back_tensor(std::move(result).to<Tensor>()) : give_back(result);
  }
  nb::object give_back_tensor(Tensor tensor) const;
  nb::object give_back_to_source(Tensor tensor) const;
  nb::object to_kind_of(const Source& first, const Tensor& tensor) const;
  nb::object give_back_several(Results results) const;

  std::span<PyObject* const> direct_;
  absl::InlinedVector<Source, 4> sources_;  // of every tensor but the direct keyway.Tensors that have no lender
  // For a call with many sources: their numbers, by the address of a TensorImpl or a Storage.
  std::unique_ptr<std::unordered_map<const void*, size_t>> index_;
  CallStreams streams_;
  bool is_own_first_ = false;
  bool has_copied_ = false;
  bool has_lenders_ = false;
};

// Whether the object offers its memory through DLPack. NumPy's scalars do since 2.6, but are numbers to Keyway.
bool is_array(nb::handle object);

// Converts an object outside any call. Its tensors are ready for use on the thread's current streams.
IValue value_from(nb::handle object);
// Where a tensor is meant: `object`, or a 0-d array if it is one of NumPy's scalars, which NumPy gives for a 0-d
// result. It does the same to the items of a list.
nb::object with_scalars_as_arrays(nb::handle object);

// Converts a value for Python, with every tensor as a keyway.Tensor.
nb::object to_python(const IValue& value, Access access = Access::Usual);

// A hash of a tensor's shape.
inline uint64_t shape_hash(const Tensor& tensor) {
  uint64_t hash = 1;
  for (const int64_t size : tensor.sizes()) hash = type_code({}, hash, static_cast<uint64_t>(size));
  return hash;
}

}  // namespace keyway::python
