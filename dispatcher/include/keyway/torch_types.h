// C++ types for three of PyTorch's schema types, so that an operator ported from there can keep its schema.
#pragma once

#include <keyway/traits.h>

#include <cstdint>

namespace keyway {

// A kernel's type for a schema's `DeviceIndex`: the number of one of a backend's devices.
using DeviceIndex = int64_t;

// The order of a tensor's dimensions in memory. In an IValue it is an int, and a kernel may also take it as int64_t.
enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

// A kernel's type for a schema's `Generator`. Keyway has no random numbers, so a `Generator?` is None unless the host
// passes an opaque object of its own with that type name. A kernel that takes `std::optional<Generator>` can ignore the
// argument, or refuse one.
struct Generator {
  IValue object;  // The host's opaque object.
};

// Lets kernels take and return a MemoryFormat, which is boxed as an int. Unboxing one out of range is an error.
template <>
struct Traits<MemoryFormat> : detail::NamedTraits<MemoryFormat, "MemoryFormat", "keyway::MemoryFormat"> {
  static IValue box(MemoryFormat format) { return static_cast<int64_t>(format); }
  static MemoryFormat unbox(const IValue& value) {
    const auto number = value.to<int64_t>();
    if (number < 0 || number > static_cast<int64_t>(MemoryFormat::ChannelsLast3d))
      fail_unnamed(ErrorCode::InvalidArgument, number, " is not a MemoryFormat.");
    return static_cast<MemoryFormat>(number);
  }
};

// Lets kernels take and return a Generator, which is boxed as its `object`.
template <>
struct Traits<Generator> : detail::NamedTraits<Generator, "Generator", "keyway::Generator"> {
  static IValue box(const Generator& generator) { return generator.object; }
  static Generator unbox(const IValue& value) { return {value}; }
};

}  // namespace keyway
