// An operator's schema as PyTorch is told of it.
#pragma once

#include <keyway/detail/bridged_op.h>

#include <string>
#include <vector>

namespace keyway::pytorch {

struct Signature {
  // It is an error if the operator has a type that PyTorch's custom operators lack.
  explicit Signature(const detail::BridgedOp& op);

  // The schema without its name. PyTorch lets no custom operator return an alias, so it leaves out the results that are
  // written arguments.
  std::string text;
  // The same with each Scalar and complex number packed, and no defaults. It is empty if there is nothing to pack.
  std::string packed_text;
  // The type of each argument. It is optional where Keyway's is not, if None stands for a default.
  std::vector<Type> arguments;
};

}  // namespace keyway::pytorch
