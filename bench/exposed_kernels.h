// The work of the operators that exposed_torch.py times, so that Keyway's and PyTorch's have the same loops.
#pragma once

#include <cstdint>

namespace bench {

template <class T>
void scale(T* out, const T* x, int64_t count, double factor) {
  for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(x[i] * factor);
}

inline void multiply(float* out, const float* x, const float* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = x[i] * y[i];
}

}  // namespace bench
