// The GIL, and references to Python objects that C++ code may drop on any thread.
//
// No kernel but a Python one ever runs with the GIL held, since it may wait for a worker that runs a Python one. And
// dropping a reference never waits for the GIL, since that can happen under any lock.
#pragma once

#include <keyway/traits.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <span>

namespace keyway::python {

namespace nb = nanobind;

// As Python exits, it ends each other thread that asks for the GIL by unwinding its stack, and the destructors there
// would touch Python without the GIL. Such a thread sleeps here instead, until the process is gone.
template <class Step>
auto or_sleep_at_exit(const Step& step) noexcept {
  try {
    return step();
  } catch (...) {
    while (true) pause();
  }
}

// Drops a reference to a PyObject: at once if this thread has the GIL, and else soon. After Python's exit it leaks.
void release_anywhere(void* object) noexcept;
// The references that wait to be dropped. They are in a list with no lock, so that a fork cannot catch one held.
struct Waiting;
extern constinit std::atomic<Waiting*> waiting;
// Drops the references that are waiting. It needs the GIL.
void release_waiting() noexcept;
// Drops the references that are waiting, and is quick if there are none. It is for the end of each call.
inline void release_any_waiting() noexcept {
  if (waiting.load(std::memory_order_relaxed) != nullptr) release_waiting();
}

// A reference that any thread may copy and drop.
class Held {
 public:
  explicit Held(nb::handle object) : object_(object.inc_ref().ptr(), release_anywhere) {}
  nb::handle get() const { return object_.get(); }

 private:
  std::shared_ptr<PyObject> object_;
};

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    or_sleep_at_exit([&] { PyEval_RestoreThread(state_); });
    release_any_waiting();
  }

 private:
  PyThreadState* state_;
};

// Holds the GIL for a scope, on any thread. The constructor throws an Error once Python is exiting.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

// Takes over what a function of Python's C API returned, or throws its error.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// The value of an int, or of anything that can stand for one, such as a member of an IntEnum.
inline int64_t index_from(nb::handle object) {
  const int64_t number = PyLong_AsLongLong(object.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return number;
}

inline bool is_true(const nb::object& answer) { return answer.ptr() == Py_True; }

inline bool is_sequence(nb::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }
// The items of a list or a tuple, which are valid until it changes.
inline std::span<PyObject* const> items_of(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

// A string that a name in Python's code would be, made once.
template <detail::Literal Text>
PyObject* interned() {
  static PyObject* const kText = PyUnicode_InternFromString(Text.text);
  return kText;
}

// The module of that name if something has imported it, and else an invalid object.
nb::object if_imported(const char* name);

}  // namespace keyway::python
