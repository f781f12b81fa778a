// Exceptions on their way between C++ and Python.
#pragma once

#include <keyway/detail/framework.h>
#include <keyway/error.h>

#include "interpreter.h"

namespace keyway::python {

// The exception of keyway/_errors.py that stands for `error`.
nb::object exception_for(const Error& error);

// In a handler: makes the exception in flight Python's current error.
void raise_in_python() noexcept;

// Throws an exception that Keyway can carry, and that raise_in_python turns back into the very same object.
[[noreturn]] void throw_through_keyway(nb::python_error& error);

// Throws the exception of a kernel that PyTorch has called. An error in the arguments is then a RuntimeError too.
[[noreturn]] void throw_from_exposed(const std::exception_ptr& failure);

// Runs Python code for Keyway, on any thread.
template <class Body>
auto in_python(const Body& body) {
  // Python may keep a view of any tensor that it makes, so that must not be a short loan.
  const bool is_brief = detail::framework != nullptr && detail::framework->lends_briefly;
  const detail::FrameworkGuard lasting(is_brief ? nullptr : detail::framework);
  const WithGil gil;
  try {
    return body();
  } catch (nb::python_error& error) {
    throw_through_keyway(error);
  }
}

void bind_errors();

}  // namespace keyway::python
