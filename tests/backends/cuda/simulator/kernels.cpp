// The CUDA plugin's kernels, compiled as C++.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "arithmetic.cu"
#include "convert.cu"
#include "equal.cu"
#include "pow.cu"
#include "simple_pow.cu"
#include "square.cu"
#include "sum.cu"
// NOLINTEND(bugprone-suspicious-include)
