// What the dispatcher derives from a C++ function type: its schema types, its identity and its calling form.
#pragma once

#include <keyway/container_traits.h>

#include <array>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace keyway {

class OperatorHandle;

// A boxed call's arguments, in the schema's order. They are borrowed from the caller: copy an IValue to keep it.
using Args = ListRef<IValue>;
// Room for a boxed call's results, in the schema's order. The caller owns it, and the kernel sets each one.
using Results = std::span<IValue>;

// Boxes C++ values for a call, taking no reference count and copying no string, nor any list that can be viewed in
// place: `op.call_boxed(BorrowedArgs(x, y, 1), results)`. It must not outlive the values. Leave the template's
// arguments to be deduced.
template <size_t N, bool MayOwn = true>
class BorrowedArgs {
 public:
  // Borrows each of `values`, in order.
  template <class... A>
  explicit BorrowedArgs(const A&... values) : values_{detail::borrow(values)...} {}
  BorrowedArgs(const BorrowedArgs&) = delete;
  BorrowedArgs& operator=(const BorrowedArgs&) = delete;
  ~BorrowedArgs() {
    if constexpr (!MayOwn)
      std::apply([](const auto&... value) { (detail::Boxes::assume_borrowed(value), ...); }, values_);
  }

  // The boxed values, which last as long as this object does.
  operator Args() const { return values_; }

 private:
  std::array<IValue, N> values_;
};
template <class... A>
BorrowedArgs(const A&...) -> BorrowedArgs<sizeof...(A), !((std::is_arithmetic_v<A> || std::same_as<A, Tensor>) && ...)>;

namespace detail {

using SchemaTypeName = std::string (*)();

struct SignatureInfo {
  uint64_t code;  // never 0
  ListRef<SchemaTypeName> arguments;
  ListRef<SchemaTypeName> results;
};

template <class T>
inline constexpr bool kIsView = false;
template <class T, size_t N>
inline constexpr bool kIsView<std::array<T, N>> = kIsView<T>;
template <template <class...> class Outer, class... T>
inline constexpr bool kIsView<Outer<T...>> =
    std::disjunction_v<std::is_same<Outer<T...>, std::string_view>, std::is_same<Outer<T...>, ListRef<T>>...,
                       std::bool_constant<kIsView<T>>...>;

template <class T>
constexpr uint64_t checked_code() {
  if constexpr (SchemaType<T>) {
    return Traits<T>::kCode;
  } else if constexpr (std::same_as<T, OperatorHandle>) {
    static_assert(SchemaType<T>, "Register a boxed kernel with impl_boxed or fallback.");
  } else if constexpr (std::integral<T>) {
    static_assert(SchemaType<T>, "A kernel's integers are int64_t.");
  } else if constexpr (std::floating_point<T>) {
    static_assert(SchemaType<T>, "A kernel's floats are double.");
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    static_assert(SchemaType<T>, "A kernel's strings are std::string_view or std::string.");
  } else {
    static_assert(SchemaType<T>,
                  "A kernel cannot use this type. Use Tensor, Scalar, int64_t, double, bool, std::string_view, Device, "
                  "DType, IValue or Opaque<T>, or an optional, ListRef, vector, tuple or map of them; or specialize "
                  "keyway::Traits.");
  }
  return 0;
}

template <class T>
std::string schema_type_name() {
  if constexpr (SchemaType<T>) return Traits<T>::schema();
  return {};
}

template <class... T>
struct TypeList {
  static constexpr uint64_t kCode = type_code("", checked_code<T>()...);
  static constexpr std::array<SchemaTypeName, sizeof...(T)> kNames = {schema_type_name<T>...};
};

// A std::tuple is several results, and void is none.
template <class R>
struct ResultList : TypeList<R> {
  static void box(R&& result, Results to) { to[0] = IValue(std::move(result)); }
  static R unbox(Results from) { return std::move(from[0]).to<R>(); }
};
template <>
struct ResultList<void> : TypeList<> {
  static void unbox(Results /*from*/) {}
};
template <class... R>
struct ResultList<std::tuple<R...>> : TypeList<R...> {
  // All are boxed before any is stored, so that a failure leaves `to` as it was.
  static void box(std::tuple<R...>&& results, Results to) {
    auto boxed =
        std::apply([](R&... each) { return std::array<IValue, sizeof...(R)>{IValue(std::move(each))...}; }, results);
    for (size_t i = 0; i < boxed.size(); ++i) to[i] = std::move(boxed[i]);
  }
  static std::tuple<R...> unbox(Results from) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return std::tuple<R...>{std::move(from[I]).to<R>()...};
    }(std::index_sequence_for<R...>{});
  }
};

// Whether a type's schema accepts just the values for which is_plainly() is true.
template <class T>
inline constexpr bool kIsPlain = Packed<T> || std::same_as<T, Scalar>;

template <class T>
[[gnu::always_inline]] inline bool is_plainly(const IValue& value) {
  if constexpr (std::same_as<T, Scalar>)
    return value.kind() >= IValue::Kind::Bool && value.kind() <= IValue::Kind::Complex;
  return value.kind() == kPackedKind<T> && (!std::same_as<T, Tensor> || Boxes::tensor(value).defined());
}

// How a T travels between a caller and a kernel, however either spells it.
template <class T>
using Passed = std::conditional_t<std::is_trivially_copyable_v<T> && sizeof(T) <= 16, T, const T&>;

template <class R, class... A>
struct Signature {
  static_assert(!kIsView<R>, "A result must own its data: return std::string or std::vector, not a view.");

  using Function = R (*)(Passed<A>...);
  using WithContext = R (*)(Passed<A>..., void* context, TensorTypeSet below);
  static constexpr size_t kResultCount = ResultList<R>::kNames.size();
  // A result and a tuple of that one result have the same schema but are returned differently.
  static constexpr uint64_t kCode = type_code("", TypeList<A...>::kCode, ResultList<R>::kCode,
                                              uint64_t{std::derived_from<ResultList<R>, TypeList<R>>}) |
                                    1U;
  static constexpr SignatureInfo kInfo = {kCode, TypeList<A...>::kNames, ResultList<R>::kNames};
};

// A result as a caller gets it: references, also those in a tuple, become values.
template <class R>
struct ByValue : std::type_identity<R> {};
template <class... R>
struct ByValue<std::tuple<R...>> : std::type_identity<std::tuple<std::remove_cvref_t<R>...>> {};

// Whether a parameter of that type lets a kernel change its argument.
template <class T>
inline constexpr bool kIsMutable = std::is_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>>;

template <class Function>
struct Normalize;
template <class R, class... A>
struct Normalize<R(A...)> {
  static_assert(!((kIsMutable<A> && std::is_scalar_v<std::remove_reference_t<A>>) || ...),
                "Take a number by value or by const reference. To give one to the caller, return it.");
  using Type = Signature<typename ByValue<std::remove_cvref_t<R>>::type, std::remove_cvref_t<A>...>;
  using Parameters = std::tuple<A...>;  // as they are written
  static constexpr bool kTakesBelow = false;
};
// A kernel that redispatches takes the ids below its own first.
template <class R, class... A>
struct Normalize<R(TensorTypeSet, A...)> : Normalize<R(A...)> {
  static constexpr bool kTakesBelow = true;
};

}  // namespace detail
}  // namespace keyway
