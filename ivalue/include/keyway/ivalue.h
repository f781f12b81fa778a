// IValue, the boxed form of every argument and result. traits.h connects it to C++ types.
#pragma once

#include <keyway/function_ref.h>
#include <keyway/list_ref.h>
#include <keyway/opaque.h>
#include <keyway/tensor.h>

#include <concepts>
#include <cstdint>
#include <cstring>
#include <new>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace keyway {

// The most levels of lists, tuples and dicts in an IValue. Making a deeper one is an error.
inline constexpr size_t kMaxNesting = 64;
// The most tensors, Devices and TensorOptions in an IValue that nests. Making one with more is an error. A part that it
// holds twice counts twice, since each call walks it twice.
inline constexpr size_t kMaxPlacedValues = size_t{1} << 24U;

class IValue;

// Specialize this to use a type of your own in kernels and IValues:
//
//   static constexpr uint64_t kCode = type_code("demo::Point");  // unique to the C++ type
//   static std::string schema();                                 // its schema type, such as "(int, int)"
//   static IValue box(const T&);
//   static T unbox(const IValue&);
//   static TensorTypeSet keys(const T&);                         // the ids of every tensor and device in it
template <class T>
struct Traits {};

// A type that converts to an IValue, because its Traits have `box`.
template <class T>
concept Boxable = requires(const T& value) { Traits<T>::box(value); };

namespace detail {
struct Boxes;
}

// One value of any type that an operator can take or return: a number, a string, a tensor, a container of other
// IValues, and so on. Boxed calls and kernels pass their arguments and results as these. Make one from any Boxable
// type, and read it with `to<T>()`.
//
// Values are immutable and copies share them, so none can contain itself. A tensor or an opaque object inside one can
// still be changed. An argument may borrow from its caller, but a copy always owns what it holds. Several threads may
// read and copy one IValue at once.
//
// It has 16 bytes: a payload, and a word with the IValue::Kind, the ownership and the length.
class KEYWAY_API IValue {
 public:
  // What an IValue holds. `Int` is an int64_t, `Float` a double, and `Complex` a pair of doubles.
  enum class Kind : uint8_t {
    None,
    Bool,
    Int,
    Float,
    Complex,
    String,
    Tensor,
    Device,
    DType,
    Layout,
    TensorOptions,
    List,
    Tuple,
    Dict,
    Opaque,
  };

  // The value None.
  IValue() noexcept = default;
  // Boxes `value` with `Traits<T>::box`. Strings and lists are copied; tensors and opaque objects are shared.
  template <class T>
    requires(!std::same_as<T, IValue> && Boxable<T>)
  IValue(const T& value) : IValue(Traits<T>::box(value)) {}
  // Takes over the handle `tensor`, which is left undefined.
  IValue(Tensor&& tensor) noexcept : word_(static_cast<uint64_t>(Kind::Tensor) | kOwned) {
    new (payload_) Tensor(std::move(tensor));
  }

  IValue(const IValue& other) : word_(alone(other.word_)) {
    std::memcpy(payload_, other.payload_, sizeof payload_);
    if ((word_ & (kOwned | kBorrowed)) != 0) acquire();
  }
  IValue(IValue&& other) noexcept : word_(alone(std::exchange(other.word_, 0))) {
    std::memcpy(payload_, other.payload_, sizeof payload_);
  }
  IValue& operator=(IValue other) noexcept {
    if ((word_ & kOwned) != 0) release();
    std::memcpy(payload_, other.payload_, sizeof payload_);
    word_ = alone(std::exchange(other.word_, 0));
    return *this;
  }
  ~IValue() {
    if ((word_ & kOwned) != 0) release();
  }

  // Which IValue::Kind of value this holds.
  Kind kind() const noexcept { return static_cast<Kind>(word_ & 0xffU); }
  // Whether this is None.
  bool is_none() const noexcept { return kind() == Kind::None; }
  // Whether this holds a Tensor, which may be an undefined one.
  bool is_tensor() const noexcept { return kind() == Kind::Tensor; }

  // Returns the value as a T. It is an error if it has another IValue::Kind: an Int is not read as a double. A Tensor
  // comes by reference, and a string_view or ListRef views this IValue, so none of those may outlive it.
  template <class T>
  decltype(auto) to() const& {
    static_assert(requires { Traits<T>::unbox(*this); }, "IValue::to<T>: specialize keyway::Traits<T> for this type.");
    return Traits<T>::unbox(*this);
  }
  // As `to<T>()` on an lvalue, but returns by value. A Tensor that this IValue owns is moved out, leaving None.
  template <class T>
  auto to() && {
    if constexpr (std::same_as<T, Tensor>) {
      if (word_ == (static_cast<uint64_t>(Kind::Tensor) | kOwned)) {
        word_ = 0;
        return Tensor(std::move(*std::launder(reinterpret_cast<Tensor*>(payload_))));
      }
    }
    return std::as_const(*this).template to<T>();
  }

  // The number of items in a list or tuple, or of entries in a dict. Any other value is an error.
  size_t size() const;
  // Returns item `index` of a list or tuple, or the value of entry `index` of a dict, in the order in which they were
  // given. Any other value is an error, as is an index past the end.
  IValue at(size_t index) const;
  // Returns the key of entry `index` of a dict. Any other value is an error, as is an index past the end.
  IValue key_at(size_t index) const;
  // Returns a dict's value under `key`, or null if there is none. The pointer is valid while this IValue holds the
  // dict. It takes linear time. Any value but a dict is an error.
  const IValue* find(const IValue& key) const;

  // The ids of every tensor, Device and TensorOptions in the value, at any depth. An undefined tensor gives every id.
  TensorTypeSet type_set() const;
  // The value's type as a schema would write it, such as "Tensor[]".
  std::string type_name() const;

  // Whether both have the same IValue::Kind and value. Tensors and opaque objects compare by identity, and the order of
  // a dict's entries does not count.
  friend KEYWAY_API bool operator==(const IValue& a, const IValue& b);

 private:
  friend struct detail::Boxes;

  static constexpr uint64_t kOwned = 1U << 8U;
  static constexpr uint64_t kBorrowed = 1U << 9U;
  static constexpr uint64_t kHasHeader = 1U << 10U;  // the items are counted, whether or not this IValue owns a count
  static constexpr unsigned kItemKindShift = 12;     // of a packed list; None where the items are IValues
  static constexpr unsigned kLengthShift = 16;

  // Keeps the compiler from moving both words with one vector load, which stalls if they were just stored apart.
  static uint64_t alone(uint64_t word) noexcept {
    if (__builtin_constant_p(word) == 0) __asm__("" : "+r"(word));
    return word;
  }
  // Turns a bitwise copy into an owner.
  void acquire();
  void release() noexcept;

  alignas(8) std::byte payload_[8]{};
  uint64_t word_ = 0;
};

static_assert(sizeof(IValue) == 16 && std::is_standard_layout_v<IValue>);

// Returns a list that owns copies of `items`, which may differ in type. Exceeding kMaxNesting or kMaxPlacedValues is an
// error.
KEYWAY_API IValue list(ListRef<IValue> items);
// Returns a tuple that owns copies of `items`. Exceeding kMaxNesting or kMaxPlacedValues is an error.
KEYWAY_API IValue tuple(ListRef<IValue> items);
// Returns a dict that owns copies of the keys and values in `entries`, and keeps their order. A key that is repeated,
// is NaN, or is a list, tuple or dict is an error. So is exceeding kMaxNesting or kMaxPlacedValues.
KEYWAY_API IValue dict(ListRef<std::pair<IValue, IValue>> entries);

// Calls `visitor` with each tensor in `value`, at any depth, a dict's keys included. It does not look inside opaque
// objects.
KEYWAY_API void for_each_tensor(const IValue& value, FunctionRef<void(const Tensor&)> visitor);

// Returns a value with the same lists, tuples and dicts as `value`, in which everything else, a dict's keys included,
// is replaced by what `change` returns for it.
KEYWAY_API IValue map_leaves(const IValue& value, FunctionRef<IValue(const IValue&)> change);
// Returns `value` with each tensor in it, at any depth, replaced by what `change` returns for it. `value` itself is not
// changed.
KEYWAY_API IValue map_tensors(const IValue& value, FunctionRef<Tensor(const Tensor&)> change);

// Returns the value as text, such as `[1, 2.5, "a", true, None]`. A tensor appears as describe() gives it.
KEYWAY_API std::string to_string(const IValue& value);

namespace detail {

// Whether it has a tensor, a Device or TensorOptions at any depth. This takes constant time.
KEYWAY_API bool holds_placed(const IValue& value);
// As map_leaves, for only those three kinds.
KEYWAY_API IValue map_placed(const IValue& value, FunctionRef<IValue(const IValue&)> change);
// What `dict.find` gives for each key of the dict `keys`, in linear time.
KEYWAY_API std::vector<const IValue*> find_keys(const IValue& dict, const IValue& keys);

// Raw access to IValue, for the traits and the dispatcher.
struct KEYWAY_API Boxes {
  using Kind = IValue::Kind;

  template <class T>
  static IValue plain(Kind kind, const T& payload, uint64_t flags = 0) noexcept {
    static_assert(sizeof payload <= sizeof IValue::payload_);  // NOLINT(bugprone-sizeof-expression): may be a pointer
    IValue value;
    std::memcpy(value.payload_, static_cast<const void*>(&payload),
                sizeof payload);  // NOLINT(bugprone-sizeof-expression)
    value.word_ = static_cast<uint64_t>(kind) | flags;
    return value;
  }

  // These borrow: the result must not outlive its source, and only copies of it may be handed on.
  template <class Handle>
  static IValue borrow_handle(Kind kind, const Handle& handle) noexcept {
    return plain(kind, handle, IValue::kBorrowed);
  }
  static IValue borrow_items(Kind kind, Kind item_kind, const void* items, size_t length) noexcept {
    return plain(kind, items,
                 IValue::kBorrowed | (static_cast<uint64_t>(item_kind) << IValue::kItemKindShift) |
                     (length << IValue::kLengthShift));
  }
  static IValue borrow(const IValue& other) noexcept {
    const bool counted = (other.word_ & IValue::kOwned) != 0;
    return plain(other.kind(), other.payload_,
                 counted ? other.word_ ^ (IValue::kOwned | IValue::kBorrowed) : other.word_);
  }
  // Spares the destructor its test.
  static void assume_borrowed(const IValue& value) noexcept {
    if ((value.word_ & IValue::kOwned) != 0) __builtin_unreachable();
  }
  static IValue own(const IValue& borrowed) { return borrowed; }
  // Takes over one count of items that have a header.
  static IValue adopt_items(Kind kind, Kind item_kind, const void* items, size_t length) noexcept {
    IValue value = borrow_items(kind, item_kind, items, length);
    value.word_ ^= IValue::kBorrowed | IValue::kOwned | IValue::kHasHeader;
    return value;
  }

  template <class T>
  static T payload(const IValue& value) noexcept {
    T result;
    std::memcpy(static_cast<void*>(&result), value.payload_, sizeof result);  // NOLINT(bugprone-sizeof-expression)
    return result;
  }
  static const Tensor& tensor(const IValue& value) noexcept {
    return *std::launder(reinterpret_cast<const Tensor*>(value.payload_));
  }
  static Kind item_kind(const IValue& value) noexcept {
    return static_cast<Kind>((value.word_ >> IValue::kItemKindShift) & 0xfU);
  }
  // A dict's items are its keys and values in turn.
  template <class T>
  static ListRef<T> items(const IValue& value) noexcept {
    return ListRef<T>(payload<const T*>(value), value.word_ >> IValue::kLengthShift);
  }

  // As IValue::type_set, with the flags.
  static TensorTypeSet keys(const IValue& value);

  static void expect(const IValue& value, Kind kind) {
    if (value.kind() != kind) [[unlikely]]
      fail_kind(value, kind);
  }
  [[noreturn, gnu::cold]] static void fail_kind(const IValue& value, Kind expected);
  [[noreturn, gnu::cold]] static void fail_type(const IValue& value, std::string_view expected);
};

}  // namespace detail
}  // namespace keyway
