// What an extension registers with PyTorch, kept so that it can be registered with Keyway as one transaction.
#pragma once

#include <keyway/library.h>

#include <string>
#include <vector>

#include "stable_abi.h"

namespace keyway::pytorch {

struct TorchLibrary {
  std::string name_space;
  std::string key;  // PyTorch's dispatch key, for a library of kernels
  std::string file;
  int line;
};

class Extension {
 public:
  // Calls `open`, and keeps what is registered on this thread meanwhile, as a library's static initializers do.
  void record(FunctionRef<void()> open);
  void register_with(Library& library) const;
  bool is_empty() const { return definitions.empty() && kernels.empty(); }

  struct Definition {
    TorchLibrary library;
    std::string schema;
    bool is_random;
  };
  struct Kernel {
    TorchLibrary library;
    std::string op;
    StableKernel function;
  };
  std::vector<Definition> definitions;
  std::vector<Kernel> kernels;
};

}  // namespace keyway::pytorch
