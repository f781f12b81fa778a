#include "c_api/c_errors.h"

#include <cxxabi.h>
#include <keyway/plugin.h>

#include <memory>

using keyway::ErrorCode;

static_assert(KEYWAY_ABI_VERSION == keyway::kAbiVersion);
static_assert(ErrorCode{KEYWAY_INVALID_ARGUMENT} == ErrorCode::InvalidArgument &&
              ErrorCode{KEYWAY_OUT_OF_MEMORY} == ErrorCode::OutOfMemory &&
              ErrorCode{KEYWAY_BACKEND_FAILED} == ErrorCode::Backend);

struct KwError {
  ErrorCode code;
  const char* message;
  std::unique_ptr<keyway::Error> owner;  // of the message
};

namespace {

constinit KwError out_of_memory{.code = ErrorCode::OutOfMemory, .message = "Out of memory."};

KwError* make_error(ErrorCode code, const char* message) noexcept {
  try {
    auto owner = std::make_unique<keyway::Error>(code, message);
    return new KwError{.code = code, .message = owner->what(), .owner = std::move(owner)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

}  // namespace

KwError* keyway::detail::caught(FunctionRef<void()> body) {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return make_error(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return make_error(ErrorCode::Backend, error.what());
  } catch (const abi::__forced_unwind&) {  // thread cancellation must pass
    throw;
  } catch (...) {
    return make_error(ErrorCode::Backend, "A kernel threw something that is not a std::exception.");
  }
}

void keyway::detail::throw_if(KwError* error) {
  const std::unique_ptr<KwError, void (*)(KwError*)> owner(error, keyway_error_free);
  if (owner) throw Error(owner->code, owner->message);
}

KwError* keyway_error_new(int32_t code, const char* message) {
  const bool known = code >= 0 && code <= static_cast<int32_t>(ErrorCode::Io);
  return make_error(known ? static_cast<ErrorCode>(code) : ErrorCode::Backend, message != nullptr ? message : "");
}

int32_t keyway_error_code(const KwError* error) { return static_cast<int32_t>(error->code); }

const char* keyway_error_message(const KwError* error) { return error->message; }

void keyway_error_free(KwError* error) {
  if (error != &out_of_memory) delete error;
}
