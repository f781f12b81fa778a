// keyway.include and keyway.exclude. They belong to a context, in the sense of Python's contextvars, and not to a
// thread. So each asyncio task has its own, and they may end in any order. Each call adds them to the thread's state.
#pragma once

#include <keyway/thread_state.h>

#include <optional>

#include "interpreter.h"

namespace keyway::python {

// In all contexts. It is under the GIL.
extern size_t open_guards;

// The scope of anything that can run kernels: the context's guards are in force, and the GIL is released.
class InKeyway {
 public:
  InKeyway() = default;

 private:
  static std::optional<ThreadStateGuard> apply_guards();

  std::optional<ThreadStateGuard> state_ = open_guards == 0 ? std::nullopt : apply_guards();
  WithoutGil unlocked_;
};

template <class Body>
auto in_keyway(const Body& body) {
  const InKeyway scope;
  return body();
}

void bind_guards(nb::module_& module);

}  // namespace keyway::python
