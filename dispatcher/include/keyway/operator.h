// Finding operators and calling them. Everything here is safe on any thread, and calls take no lock.
#pragma once

#include <keyway/schema.h>
#include <keyway/typed_call.h>

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

using Stack = std::vector<IValue>;

// What runs when an id is a call's highest.
enum class Coverage : uint8_t { Nothing, Kernel, Composite, Fallback, Fallthrough };
KEYWAY_API std::string_view to_string(Coverage coverage);

template <class Signature>
class TypedHandleFor;
// What `op.typed<Function>()` gives.
template <class Function>
using TypedHandle = TypedHandleFor<typename detail::Normalize<Function>::Type>;

// A pointer-sized name for an operator with one schema. It stays safe for the life of the process: while the
// operator is not defined, or is defined with another schema, calls are errors.
class KEYWAY_API OperatorHandle {
 public:
  explicit OperatorHandle(const detail::DispatchTable& table) : table_(&table) {}

  // "demo::count", or "core::pow.Scalar" for an overload.
  const std::string& name() const;
  const Schema& schema() const;
  size_t argument_count() const { return table_->argument_count; }
  size_t result_count() const { return table_->result_count; }
  Coverage coverage(TensorTypeId id) const;

  // An error unless the function type agrees with the schema. Keep the result: this is the slow part.
  template <class Function>
  TypedHandle<Function> typed() const {
    detail::check_signature(*table_, detail::Normalize<Function>::Type::kInfo);
    return TypedHandle<Function>(*table_);
  }

  // Trailing arguments with defaults may be left out. A failed call leaves the same values in `args` and `results`.
  void call_boxed(Args args, Results results) const {
    if (!is_whole(args, results)) [[unlikely]]
      return call_generally(args, results);
    table_->call(*table_, args.data(), results.data());
  }
  // Replaces the schema's arguments, at the top of the stack, with its results.
  void call_boxed(Stack& stack) const;
  // For a kernel that passes its call on. It runs the highest of `ids`, whatever the arguments and the thread's state
  // say. The call has already compared the arguments' devices and will increase their versions, so this does neither.
  // It does refuse to write to a read-only tensor.
  void redispatch_boxed(TensorTypeSet ids, Args args, Results results) const {
    if (!is_whole(args, results)) [[unlikely]]
      return redispatch_generally(ids, args, results);
    static_cast<const detail::CallTable*>(table_)->redispatch(*table_, ids, args.data(), results.data());
  }

  // A call that runs the composite kernel, even where a backend has its own, and no layer. An error if there is none.
  void call_composite(Args args, Results results) const;
  // The same for a kernel that passes its call on: it compares no devices and increases no version.
  void redispatch_composite(Args args, Results results) const;
  bool has_composite() const;
  // Whether it has one whose condition takes these arguments, which must be all of the schema's.
  bool has_composite_for(Args args) const;

  const detail::DispatchTable& table() const { return *table_; }
  friend bool operator==(OperatorHandle, OperatorHandle) = default;

 private:
  bool is_whole(Args args, Results results) const {
    return args.size() == argument_count() && results.size() == result_count();
  }
  // For any number of arguments and results.
  void call_generally(Args args, Results results) const;
  void redispatch_generally(TensorTypeSet ids, Args args, Results results) const;

  const detail::DispatchTable* table_;
};

// An operator with its C++ signature checked, for calls that box nothing.
template <class R, class... A>
class TypedHandleFor<detail::Signature<R, A...>> {
 public:
  [[gnu::always_inline]] R call_unboxed(detail::Passed<A>... args) const {
    const Call call(*table_, args...);
    const TensorTypeSet keys = (std::same_as<A, Tensor> || ...) ? call.keys() : detail::or_default(call.keys());
    return detail::run_fast<detail::Hop::Call, detail::Form::Lean>(*table_, detail::with_included(keys), call);
  }

  // As OperatorHandle::redispatch_boxed.
  [[gnu::always_inline]] R redispatch_unboxed(TensorTypeSet ids, detail::Passed<A>... args) const {
    const Call call(*table_, args...);
    const TensorTypeSet keys = call.keys();
    if (keys == detail::kUndefinedKeys) [[unlikely]]
      return call.generally(detail::Hop::Redispatch, detail::kUndefinedKeys);
    return detail::run_fast<detail::Hop::Redispatch, detail::Form::Lean>(*table_, detail::with_flags_of(keys, ids),
                                                                         call);
  }

  OperatorHandle op() const { return OperatorHandle(*table_); }

 private:
  friend class OperatorHandle;
  using Call = detail::TypedCall<detail::Signature<R, A...>, std::index_sequence_for<A...>>;

  explicit TypedHandleFor(const detail::DispatchTable& table) : table_(&static_cast<const detail::CallTable&>(table)) {}

  const detail::CallTable* table_;
};

// "ns::name" or "ns::name.overload". An unknown name is an error that gives the nearest ones.
KEYWAY_API OperatorHandle find_op(std::string_view name);
// Every overload of "ns::name", or the one of "ns::name.overload". "ns::name.default" is the one with no name.
KEYWAY_API std::vector<OperatorHandle> find_overloads(std::string_view name);
// By name.
KEYWAY_API std::vector<OperatorHandle> list_ops();

// A kernel that waits for its operator to be defined.
struct PendingKernel {
  std::string op;
  std::string id;      // or "composite"
  std::string origin;  // "file:line in library"
};
KEYWAY_API std::vector<PendingKernel> list_pending_kernels();

KEYWAY_API TensorTypeId find_type_id(std::string_view name);
// Highest first.
KEYWAY_API std::vector<TensorTypeId> list_type_ids();

}  // namespace keyway
