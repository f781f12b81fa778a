// The one exception type, and a way to throw it that keeps formatting out of hot code.
#pragma once

#include <keyway/macros.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

namespace keyway {

// What sort of failure an Error reports, for programs to act on.
enum class ErrorCode : uint8_t {
  // A value is not allowed, and no other code says why more exactly.
  InvalidArgument,
  // A value has the wrong type, or a tensor has the wrong dtype.
  TypeMismatch,
  // The sizes of tensors do not fit each other or the operator.
  ShapeMismatch,
  // Things that must be on one device are not, or a device is of the wrong type.
  DeviceMismatch,
  // The text of a schema is not valid.
  BadSchema,
  // There is no operator, id or device of that name.
  NotFound,
  // Several overloads fit the arguments equally well.
  Ambiguous,
  // The operator exists, but has no kernel that takes these arguments.
  NoKernel,
  // A boxed kernel's results break its schema.
  BadKernel,
  // A registration is malformed, or conflicts with another.
  Registration,
  // The library that provided an operator, a kernel or a device has been removed.
  Unloaded,
  // A plugin's file cannot be found, or this build of Keyway loads no files.
  PluginMissing,
  // A plugin's file is not a shared library that can be loaded.
  PluginNotLibrary,
  // A library is not a plugin: its entry point is missing or incomplete.
  PluginNoEntryPoint,
  // A plugin needs a newer Keyway than this one.
  PluginTooNew,
  // A plugin's file has changed since this process first loaded it.
  PluginChanged,
  // A fixed limit was exceeded, such as kMaxRank or kMaxTypeIds.
  Limit,
  // Memory could not be allocated, on the host or on a device.
  OutOfMemory,
  // A device or its driver failed.
  Backend,
  // A file could not be read or written, or its contents are malformed.
  Io,
};

// The most bytes in an Error's message. A longer message loses its middle.
inline constexpr size_t kMaxMessageBytes = 2000;

// The exception that Keyway throws. Where a comment says that something is an error, this is thrown. `what()` is a
// message for people, and `code()` is for programs.
class KEYWAY_API Error : public std::runtime_error {
 public:
  // Makes an error with a copy of `message`. A message over kMaxMessageBytes loses its middle.
  Error(ErrorCode code, std::string_view message);
  Error(const Error&) = default;
  Error& operator=(const Error&) = default;
  ~Error() override;

  // What sort of failure this is.
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

// An error from code that does not know which operator it serves, such as a helper that many kernels call. The first
// call that it passes through puts its operator's name in front of the message.
class KEYWAY_API UnnamedError : public Error {
 public:
  using Error::Error;
  UnnamedError(const UnnamedError&) = default;
  UnnamedError& operator=(const UnnamedError&) = default;
  ~UnnamedError() override;

  // Puts `op`, which is "ns::name" or "ns::name.overload", in front of the message. Only the first use counts, and a
  // message that already begins with "name" or "ns::name" stays as it is.
  void name(std::string_view op);

 private:
  bool named_ = false;
};

namespace detail {

KEYWAY_API std::string float_to_string(double value);

// One part of a message, not yet formatted.
struct MessagePart {
  template <class T>
  explicit MessagePart(const T& part) : value(static_cast<const void*>(&part)), append(append_as<T>) {}
  explicit MessagePart(const char* text)
      : value(text), append([](std::string& to, const void* from) { to += static_cast<const char*>(from); }) {}

  template <class T>
  static void append_as(std::string& to, const void* from) {
    const T& part = *static_cast<const T*>(from);
    if constexpr (std::convertible_to<T, std::string_view> || std::same_as<T, char>) {
      to += part;
    } else if constexpr (std::integral<T>) {
      to += std::to_string(part);
    } else if constexpr (std::floating_point<T>) {
      to += float_to_string(part);
    } else {
      to += to_string(part);
    }
  }

  const void* value;
  void (*append)(std::string&, const void*);
};

KEYWAY_API std::string join_parts(std::initializer_list<MessagePart> parts);
[[noreturn, gnu::cold]] KEYWAY_API void throw_error(ErrorCode code, std::initializer_list<MessagePart> parts);
[[noreturn, gnu::cold]] KEYWAY_API void throw_unnamed(ErrorCode code, std::initializer_list<MessagePart> parts);
// In a handler that has caught `error`: throws it again, as an UnnamedError unless it is of a subclass.
[[noreturn, gnu::cold]] KEYWAY_API void rethrow_unnamed(const Error& error);
[[noreturn, gnu::cold]] KEYWAY_API void throw_failed_check(const char* file, int line, const char* condition,
                                                           std::initializer_list<MessagePart> parts);

template <class... Parts>
[[noreturn, gnu::always_inline]] inline void fail_check(const char* file, int line, const char* condition,
                                                        const Parts&... parts) {
  throw_failed_check(file, line, condition, {MessagePart(parts)...});
}

}  // namespace detail

// Returns `parts` joined as text, with nothing between them. Each is a string, a character, a number, or anything that
// has a to_string.
template <class... Parts>
std::string concat(const Parts&... parts) {
  return detail::join_parts({detail::MessagePart(parts)...});
}

// Throws Error(code, concat(parts...)).
template <class... Parts>
[[noreturn, gnu::always_inline]] inline void fail(ErrorCode code, const Parts&... parts) {
  detail::throw_error(code, {detail::MessagePart(parts)...});
}

// Throws UnnamedError(code, concat(parts...)).
template <class... Parts>
[[noreturn, gnu::always_inline]] inline void fail_unnamed(ErrorCode code, const Parts&... parts) {
  detail::throw_unnamed(code, {detail::MessagePart(parts)...});
}

}  // namespace keyway

// KEYWAY_CHECK(condition, parts...) throws an UnnamedError with the code InvalidArgument unless the condition holds, in
// every kind of build. The message has the parts, which are evaluated only then, and the file, line and condition.
#define KEYWAY_CHECK(condition, ...) \
  (KEYWAY_LIKELY(condition) ? void() \
                            : ::keyway::detail::fail_check(__FILE__, __LINE__, #condition __VA_OPT__(, ) __VA_ARGS__))
