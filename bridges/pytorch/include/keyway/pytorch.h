// Makes Keyway's operators PyTorch's, in a C++ program that uses libtorch. It needs no header of PyTorch's.
// docs/pytorch.md is the guide.
#pragma once

#include <keyway/call.h>
#include <keyway/plugin.h>

#include <string_view>

namespace keyway::pytorch {

// Defines the operator "ns::name" in PyTorch's dispatcher, with all its overloads, or the one overload that is named.
// It has the schema that Python's `keyway.torch.expose` gives it, so that an AOTInductor package or a TorchScript
// model which was made in Python can call it. It has no backward. Exposing it again replaces it.
//
// It loads Keyway's optional plugin "pytorch" if need be. It is an error if the process has no libtorch of version 2.10
// or later, if PyTorch already has such an operator, or if an overload has a type that PyTorch's stable C ABI cannot
// carry, such as `Scalar`.
inline void expose(std::string_view op) {
  if (detail::overload_names("pytorch::expose").empty()) load_plugin("pytorch");
  call("pytorch::expose", {op});
}

}  // namespace keyway::pytorch
