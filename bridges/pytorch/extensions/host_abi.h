// Keyway's own implementation of PyTorch's stable C ABI, which extensions call in place of PyTorch's.
//
// No library exports these functions. The loader writes their addresses into its copy of an extension, and `look_up`
// gives them to the conversions of stable_values.h.
#pragma once

#include <keyway/schema.h>

#include <map>
#include <string>
#include <utility>

#include "stable_abi.h"

namespace keyway::pytorch {

// What a handle points to.
struct TorchTensor {
  Tensor tensor;
};

// The last function of the ABI that has failed on this thread gave this error.
std::optional<Error>& last_failure();
// Records the exception that is being handled as that, and returns the status for a failure.
int32_t note_failure() noexcept;

class HostFunctions {
 public:
  // Adds a function that returns a status, and says what it does with a lambda. If the lambda returns a value, the
  // function has one more argument, which points to the place for that.
  template <class F>
  void add(const std::string& name, F /*lambda*/) {
    add_plain(name, with_status<F>(&F::operator()));
  }
  // Adds a function as it is.
  template <class Result, class... A>
  void add_plain(const std::string& name, Result (*function)(A...)) {
    addresses_[name] = reinterpret_cast<void*>(function);
  }

  // Returns null if there is none of that name.
  void* find(const char* name) const {
    const auto found = addresses_.find(name);
    return found != addresses_.end() ? found->second : nullptr;
  }

 private:
  template <class Body>
  static int32_t status_of(const Body& body) noexcept try {
    body();
    return 0;
  } catch (...) {
    return note_failure();
  }

  template <class F, class Result, class... A>
  static auto with_status(Result (F::* /*call*/)(A...) const) {
    if constexpr (std::is_void_v<Result>) {
      return +[](A... arguments) { return status_of([&] { F()(arguments...); }); };
    } else {
      return +[](A... arguments, Result* result) { return status_of([&] { *result = F()(arguments...); }); };
    }
  }

  std::map<std::string, void*, std::less<>> addresses_;
};

// Each of these adds one part of the ABI.
void add_tensor_functions(HostFunctions& functions);
void add_stream_functions(HostFunctions& functions);
void add_call_functions(HostFunctions& functions);
void add_library_functions(HostFunctions& functions);

// It is an error if the schema has a type that the ABI cannot carry.
void check_carried(const Schema& schema);

}  // namespace keyway::pytorch
