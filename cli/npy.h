// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <keyway/tensor.h>

#include <iosfwd>
#include <string>

namespace keyway::cli {

// A CPU tensor. An array in Fortran order keeps it, as strides. The format has no bfloat16, so ml_dtypes saves that as
// two raw bytes, which are read as one only with `raw_is_bfloat16`.
Tensor read_npy(std::istream& stream, bool raw_is_bfloat16 = false);
// The same, with errors that name the file.
Tensor load_npy(const std::string& path, bool raw_is_bfloat16 = false);

// From any device. bfloat16 is saved as float32.
void save_npy(const std::string& path, const Tensor& tensor);

}  // namespace keyway::cli
