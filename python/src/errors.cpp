#include "errors.h"

#include <keyway/testing.h>

#include <new>
#include <string>

namespace keyway::python {
namespace {

// As it is, this carries a KeyboardInterrupt or the like, which no handler for failed kernels must take for its own.
struct Carried {
  Held exception;
};

struct CarriedError final : Error, Carried {
  CarriedError(ErrorCode code, std::string_view message, Held exception)
      : Error(code, message), Carried{std::move(exception)} {}
};

nb::object errors_module() { return nb::module_::import_("keyway._errors"); }

// A message may quote any bytes, and a long one is cut with no regard for characters.
nb::object decoded(std::string_view bytes) {
  return checked(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

ErrorCode code_named(std::string_view name) {
  for (auto code = ErrorCode::InvalidArgument; code <= ErrorCode::Io;
       code = ErrorCode{static_cast<uint8_t>(static_cast<int>(code) + 1)}) {
    if (testing::name_of(code) == name) return code;
  }
  return ErrorCode::BadKernel;
}

void set_error(nb::handle exception) {
  PyErr_Restore(exception.type().inc_ref().ptr(), exception.inc_ref().ptr(), PyException_GetTraceback(exception.ptr()));
}

// Raises one of Keyway's exceptions in Python. Any other exception passes on.
void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Carried& carried) {
    set_error(carried.exception.get());
  } catch (const Error& error) {
    const nb::object exception = exception_for(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

}  // namespace

nb::object exception_for(const Error& error) {
  return errors_module().attr("from_code")(decoded(testing::name_of(error.code())), decoded(error.what()));
}

[[gnu::noinline]] void raise_in_python() noexcept {
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_Format(PyExc_RuntimeError, "%s", error.what());
  } catch (...) {
    PyErr_SetString(PyExc_RuntimeError, "A kernel threw something that is not a std::exception.");
  }
}

void throw_through_keyway(nb::python_error& error) {
  const nb::handle exception = error.value();
  if (const nb::object traceback = error.traceback()) PyException_SetTraceback(exception.ptr(), traceback.ptr());
  if (!error.matches(PyExc_Exception)) throw Carried{Held(exception)};
  std::string code;
  std::string message = "A Python exception";
  try {
    const nb::object described = errors_module().attr("describe")(exception);
    code = nb::str(described[0]).c_str();
    message = nb::str(described[1]).c_str();
  } catch (const nb::python_error&) {  // NOLINT(bugprone-empty-catch): as when the stack is full; the object is enough
  }
  throw CarriedError(code_named(code), message, Held(exception));
}

void throw_from_exposed(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Carried&) {
    throw;
  } catch (const Error& error) {
    throw Carried{Held(errors_module().attr("as_runtime_error")(exception_for(error)))};
  }
}

void bind_errors() { nb::register_exception_translator(translate); }

}  // namespace keyway::python
