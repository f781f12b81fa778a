// A way for a framework that calls a kernel, such as PyTorch or JAX, to give that kernel its own memory and threads.
#pragma once

#include <keyway/function_ref.h>
#include <keyway/tensor.h>

#include <exception>
#include <utility>

namespace keyway::detail {

class Framework {
 public:
  // Returns the memory for `storage`, which is not on Meta, to hold a tensor that has elements. Null data leaves that
  // to Keyway.
  virtual Memory allocate(Storage& /*storage*/, const Geometry& /*geometry*/, DType /*dtype*/) { return {}; }

  // Whether that memory is a short loan.
  bool lends_briefly = false;
  // If these are set, they take the place of the process's executor and of get_num_threads.
  void (*executor)(int64_t begin, int64_t end, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) = nullptr;
  int64_t (*thread_count)() noexcept = nullptr;

 protected:
  ~Framework() = default;
};

// The framework whose call the thread is running, or null.
extern KEYWAY_API KEYWAY_THREAD_LOCAL Framework* framework;

// What the thread's framework allocates, or null data if there is none or it declines.
Memory ask_framework(Storage& storage, const Geometry& geometry, DType dtype);

// A short loan is memory that the framework takes back when its call returns. The lender holds one count of the
// storage.
KEYWAY_API Memory short_loan(void* data);
KEYWAY_API bool is_short_loan(const Storage& storage);

// Makes a framework the calling thread's until the end of the scope.
class [[nodiscard]] FrameworkGuard {
 public:
  explicit FrameworkGuard(Framework* calling) : outer_(std::exchange(framework, calling)) {}
  FrameworkGuard(const FrameworkGuard&) = delete;
  FrameworkGuard& operator=(const FrameworkGuard&) = delete;
  ~FrameworkGuard() { framework = outer_; }

 private:
  Framework* outer_;
};

// A framework keeps only the message of a kernel's exception. A caller that wants the exception itself points this at a
// place for it, and the bridge stores it there.
extern KEYWAY_API KEYWAY_THREAD_LOCAL std::exception_ptr* kernel_failure;

}  // namespace keyway::detail
