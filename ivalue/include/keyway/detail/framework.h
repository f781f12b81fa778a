// A way for a framework that calls a kernel, such as PyTorch or JAX, to give that kernel its own memory and threads.
#pragma once

#include <keyway/function_ref.h>
#include <keyway/tensor.h>

#include <exception>
#include <utility>

namespace keyway::detail {

class Framework {
 public:
  // Returns the memory for a new tensor that has elements and is not on Meta. Null data leaves that to Keyway.
  virtual Memory allocate(const Geometry& /*geometry*/, DType /*dtype*/, Device /*device*/) { return {}; }

  // If these are set, they take the place of the process's executor and of get_num_threads.
  void (*executor)(int64_t begin, int64_t end, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) = nullptr;
  int64_t (*thread_count)() noexcept = nullptr;

 protected:
  ~Framework() = default;
};

// The framework whose call the thread is running, or null.
extern KEYWAY_API KEYWAY_THREAD_LOCAL Framework* framework;

// What the thread's framework allocates, or null data if there is none or it declines.
Memory ask_framework(const Geometry& geometry, DType dtype, Device device);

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
