// The Traits of optionals, lists, tuples and maps, each derived from its items' traits.
#pragma once

#include <keyway/traits.h>

#include <array>
#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

namespace keyway {
namespace detail {

// A list whose items are all of one of these types is stored as a plain array of it, which a ListRef can view.
template <class T>
inline constexpr IValue::Kind kPackedKind = std::same_as<T, Tensor>    ? IValue::Kind::Tensor
                                            : std::same_as<T, int64_t> ? IValue::Kind::Int
                                            : std::same_as<T, double>  ? IValue::Kind::Float
                                            : std::same_as<T, bool>    ? IValue::Kind::Bool
                                                                       : IValue::Kind::None;
template <class T>
concept Packed = kPackedKind<T> != IValue::Kind::None;

// An item of a container. A view of items that are not packed needs a vector, which nothing here would keep alive.
template <class T>
T unbox_item(const IValue& item) {
  static_assert(std::same_as<Unboxed<T>, T>,
                "Inside another container, a ListRef holds Tensor, int64_t, double or bool. Use std::vector here.");
  return item.to<T>();
}

template <Literal CppName, class... Items>
struct WithCode {
  static constexpr uint64_t kCode = type_code(CppName.text, uint64_t{Traits<Items>::kCode}...);
};
struct WithoutCode {};
// The schema half of a container's trait, present only when every item is a SchemaType. It is not a partial
// specialization, since nvcc matches none that has a Literal.
template <Literal CppName, class... Items>
using CodeOf = std::conditional_t<(SchemaType<Items> && ...), WithCode<CppName, Items...>, WithoutCode>;

template <class List, class T>
struct ListTraits {
  static constexpr bool kViewable = Packed<T> && requires(const List& items) { items.data(); };

  static std::string schema() { return Traits<T>::schema() + "[]"; }
  static TensorTypeSet keys(const List& items) {
    TensorTypeSet set;
    for (const auto& item : items) set |= Traits<T>::keys(item);
    return set;
  }
  static IValue borrow(const List& items)
    requires kViewable
  {
    return Boxes::borrow_items(IValue::Kind::List, kPackedKind<T>, items.data(), items.size());
  }
  static IValue box(const List& items)
    requires Boxable<T>
  {
    if constexpr (kViewable) {
      return Boxes::own(borrow(items));
    } else {
      std::vector<IValue> boxed;
      boxed.reserve(items.size());
      for (const auto& item : items) boxed.push_back(Traits<T>::box(item));
      return list(boxed);
    }
  }
  static auto unbox_all(const IValue& value) {
    Boxes::expect(value, IValue::Kind::List);
    std::vector<T> items;
    items.reserve(value.size());
    for (size_t i = 0; i < value.size(); ++i) items.push_back(unbox_item<T>(value.at(i)));
    return items;
  }
};

template <class Tuple, class... T>
struct TupleTraits {
  static std::string schema() {
    std::string text;
    ((text += (text.empty() ? "" : ", ") + Traits<T>::schema()), ...);
    return "(" + text + ")";
  }
  static TensorTypeSet keys(const Tuple& items) {
    return std::apply([](const T&... item) { return (TensorTypeSet() | ... | Traits<T>::keys(item)); }, items);
  }
  static IValue box(const Tuple& items)
    requires(Boxable<T> && ...)
  {
    return std::apply([](const T&... item) { return tuple(std::array<IValue, sizeof...(T)>{IValue(item)...}); }, items);
  }
  static Tuple unbox(const IValue& value) {
    Boxes::expect(value, IValue::Kind::Tuple);
    if (value.size() != sizeof...(T)) Boxes::fail_type(value, concat("a tuple of ", sizeof...(T)));
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return Tuple{unbox_item<T>(value.at(I))...};
    }(std::index_sequence_for<T...>{});
  }
};

template <class Map, class Key, class Value>
struct MapTraits {
  static std::string schema() { return "Dict(" + Traits<Key>::schema() + ", " + Traits<Value>::schema() + ")"; }
  static TensorTypeSet keys(const Map& entries) {
    TensorTypeSet set;
    for (const auto& [key, item] : entries) set |= Traits<Key>::keys(key) | Traits<Value>::keys(item);
    return set;
  }
  static IValue box(const Map& entries)
    requires Boxable<Key> && Boxable<Value>
  {
    std::vector<std::pair<IValue, IValue>> boxed;
    boxed.reserve(entries.size());
    for (const auto& [key, item] : entries) boxed.emplace_back(key, item);
    return dict(boxed);
  }
  static Map unbox(const IValue& value) {
    Boxes::expect(value, IValue::Kind::Dict);
    Map entries;
    for (size_t i = 0; i < value.size(); ++i)
      entries.emplace(unbox_item<Key>(value.key_at(i)), unbox_item<Value>(value.at(i)));
    return entries;
  }
};

}  // namespace detail

template <class T>
struct Traits<std::optional<T>> : detail::CodeOf<"std::optional", T> {
  static std::string schema() { return Traits<T>::schema() + "?"; }
  static TensorTypeSet keys(const std::optional<T>& item) { return item ? Traits<T>::keys(*item) : TensorTypeSet(); }
  static IValue borrow(const std::optional<T>& item) { return item ? detail::borrow(*item) : IValue(); }
  static IValue box(const std::optional<T>& item)
    requires Boxable<T>
  {
    return item ? Traits<T>::box(*item) : IValue();
  }
  static auto unbox(const IValue& value) {
    using Result = std::optional<detail::Unboxed<T>>;
    return value.is_none() ? Result() : Result(std::in_place, value.to<T>());
  }
};

template <class T>
struct Traits<ListRef<T>> : detail::ListTraits<ListRef<T>, T>, detail::CodeOf<"ListRef", T> {
  // A view of a packed list; for other items a vector, which converts to the ListRef.
  static auto unbox(const IValue& value) {
    if constexpr (detail::Packed<T>) {
      detail::Boxes::expect(value, IValue::Kind::List);
      const ListRef<T> items = detail::Boxes::items<T>(value);
      if (!items.empty() && detail::Boxes::item_kind(value) != detail::kPackedKind<T>) {
        detail::Boxes::fail_type(value, Traits::schema());
      }
      return items;
    } else {
      return Traits::unbox_all(value);
    }
  }
};

template <class T>
struct Traits<std::vector<T>> : detail::ListTraits<std::vector<T>, T>, detail::CodeOf<"std::vector", T> {
  static std::vector<T> unbox(const IValue& value) { return Traits::unbox_all(value); }
};

template <class T, size_t N>
struct Traits<std::array<T, N>> : detail::ListTraits<std::array<T, N>, T> {
  static constexpr uint64_t kCode = [] {
    if constexpr (SchemaType<T>) return type_code("std::array", uint64_t{Traits<T>::kCode}, uint64_t{N});
    return uint64_t{0};
  }();
  static std::string schema()
    requires SchemaType<T>
  {
    return concat(Traits<T>::schema(), "[", N, "]");
  }
  static std::array<T, N> unbox(const IValue& value) {
    detail::Boxes::expect(value, IValue::Kind::List);
    if (value.size() != N)
      fail(ErrorCode::TypeMismatch, "Expected a list of ", N, ", but it has ", value.size(), " items.");
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return std::array<T, N>{detail::unbox_item<T>(value.at(I))...};
    }(std::make_index_sequence<N>{});
  }
};

template <class... T>
struct Traits<std::tuple<T...>> : detail::TupleTraits<std::tuple<T...>, T...>, detail::CodeOf<"std::tuple", T...> {};
template <class A, class B>
struct Traits<std::pair<A, B>> : detail::TupleTraits<std::pair<A, B>, A, B>, detail::CodeOf<"std::pair", A, B> {};
template <class K, class V>
struct Traits<std::map<K, V>> : detail::MapTraits<std::map<K, V>, K, V>, detail::CodeOf<"std::map", K, V> {};
template <class K, class V>
struct Traits<std::unordered_map<K, V>> : detail::MapTraits<std::unordered_map<K, V>, K, V>,
                                          detail::CodeOf<"std::unordered_map", K, V> {};

}  // namespace keyway
