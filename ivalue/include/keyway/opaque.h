// Opaque<T>, which carries a user's own object through IValues and schemas.
#pragma once

#include <keyway/error.h>
#include <keyway/ref.h>

#include <string_view>
#include <utility>

namespace keyway {

// T's name in schemas: `T::kTypeName`, or specialize this. The name is the type's identity across plugins.
template <class T>
inline constexpr std::string_view kOpaqueName = T::kTypeName;

namespace detail {

struct OpaqueBase : Counted {
  OpaqueBase(std::string_view name, uint64_t code) : name(name), code(code) {}
  std::string_view name;
  uint64_t code;
};

}  // namespace detail

template <class T>
struct Traits;

// A counted handle to a T of your own, which IValues can hold and kernels can take and return. Copies share the object,
// which is destroyed with the last of them. The count is thread-safe, but nothing guards the T. T needs a kOpaqueName,
// and Library::opaque() lets schemas name it. Using a handle that was moved from is an error.
template <class T>
class Opaque {
 public:
  // Constructs a T from `arguments`, and returns the first handle to it.
  template <class... Arguments>
  static Opaque make(Arguments&&... arguments) {
    return Opaque(make_ref<Box>(std::in_place, std::forward<Arguments>(arguments)...));
  }

  // The shared object, which even a const handle can change.
  T& operator*() const { return box().value; }
  T* operator->() const { return &box().value; }
  // How many handles and IValues own the object.
  uint32_t use_count() const { return box().use_count(); }

 private:
  friend struct Traits<Opaque>;

  // The size guards against two plugins that give one name to different types.
  static constexpr uint64_t kCode = type_code(kOpaqueName<T>, uint64_t{sizeof(T)});

  struct Box final : detail::OpaqueBase {
    template <class... Arguments>
    explicit Box(std::in_place_t /*unused*/, Arguments&&... arguments)
        : OpaqueBase(kOpaqueName<T>, kCode), value(std::forward<Arguments>(arguments)...) {}
    T value;
  };

  explicit Opaque(Ref<Box> box) : box_(std::move(box)) {}
  Box& box() const {
    if (!box_) fail(ErrorCode::InvalidArgument, "This ", kOpaqueName<T>, " was moved from.");
    return *box_;
  }

  Ref<Box> box_;
};

}  // namespace keyway
