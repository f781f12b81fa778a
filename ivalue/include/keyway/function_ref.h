// FunctionRef, a callback that borrows its callable.
#pragma once

#include <type_traits>
#include <utility>

namespace keyway {

// A callback that borrows its callable, and so never allocates. `Signature` is a function type, such as `void(int)`.
// Use it for parameters only: it must not outlive the callable.
template <class Signature>
class FunctionRef;

// A callback that takes `A...` and returns `R`. Use it for parameters only: it must not outlive the callable.
template <class R, class... A>
class FunctionRef<R(A...)> {
 public:
  // Borrows `callable`, which is called as const.
  template <class F>
    requires std::is_invocable_r_v<R, const F&, A...>
  FunctionRef(const F& callable)
      : callable_(static_cast<const void*>(&callable)), call_([](const void* held, A... arguments) -> R {
          return (*static_cast<const F*>(held))(std::forward<A>(arguments)...);
        }) {}

  // Calls the callable, and returns its result.
  R operator()(A... arguments) const { return call_(callable_, std::forward<A>(arguments)...); }

 private:
  const void* callable_;
  R (*call_)(const void*, A...);
};

}  // namespace keyway
