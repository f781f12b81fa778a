// Arguments and results as the words of PyTorch's stable C ABI.
//
// That ABI cannot carry a Scalar or a complex number. Python packs each as a list of three floats, which is its kind
// and then two parts: see python/keyway/torch/_packing.py.
#pragma once

#include <keyway/schema.h>

#include <exception>

#include "stable_abi.h"

namespace keyway::pytorch {

// Converts the words of one call's arguments. It takes over every word even after one has failed, so that none leaks.
class WordReader {
 public:
  // Returns None in place of what cannot be converted.
  IValue take(const Type& type, Word word, bool is_written);
  // Throws the first failure, if there was one.
  void finish() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  IValue convert(const Type& type, Word word, bool is_written);

  std::exception_ptr failure_;
};

// Returns the word for a result. Tensors go as to_torch says.
Word to_word(const Type& type, IValue value, bool must_be_contiguous);

}  // namespace keyway::pytorch
