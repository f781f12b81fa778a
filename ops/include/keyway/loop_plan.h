// LoopPlan, the shortest nest of loops that visits broadcast, strided operands together. Every backend's loops use it.
#pragma once

#include <keyway/meta.h>

#include <cstddef>
#include <cstdint>

namespace keyway {

// The most operands that a loop can have, its output included.
inline constexpr size_t kMaxOperands = 8;

// The shortest nest of loops that visits the elements of several broadcast, strided operands together. It only
// describes the loops: the caller runs them, and converts dtypes if need be. It points into the operands' memory and
// does not keep that alive.
//
// Dimension 0 is the innermost, and the order follows the first operand's memory, so it need not be row-major. Sizes of
// 1 are dropped and neighbouring dimensions are merged, so operands that have no gaps and share one order have a single
// dimension. There is always at least one.
//
// This negates a float32 CPU tensor `x` into another, `out`, whatever their strides:
//
//   const LoopPlan plan({out, x});
//   for (int64_t first = 0; first < plan.numel; first += plan.sizes[0]) {
//     std::byte* to = plan.data[0] + plan.offset(0, first);
//     const std::byte* from = plan.data[1] + plan.offset(1, first);
//     for (int64_t i = 0; i < plan.sizes[0]; ++i) {
//       *reinterpret_cast<float*>(to) = -*reinterpret_cast<const float*>(from);
//       to += plan.strides[0][0];
//       from += plan.strides[0][1];
//     }
//   }
//
// For an elementwise CPU kernel, map_elements does all this, and also converts and uses threads.
struct KEYWAY_API LoopPlan {
  // Plans a loop over 1 to kMaxOperands dense tensors and Scalars. The first operand gives the shape and the device,
  // and is the output if there is one. The others must broadcast to it, and be on its device unless they are Scalars or
  // 0-d CPU tensors. Anything else is an error. It does not check whether operands overlap.
  explicit LoopPlan(ListRef<Operand> operands);

  // Returns the distance in bytes from `data[operand]` to the loop's element number `index`, counted with dimension 0
  // fastest. `index` must be at least 0 and less than `numel`, which is not checked. It divides for each dimension, so
  // call it once for a row and step by `strides[0]` from there.
  int64_t offset(size_t operand, int64_t index) const;

  // The first operand's device.
  Device device;
  // The number of operands. Entries for later operands in the plan's arrays are uninitialized.
  size_t operand_count;
  // The number of dimensions of the loop, at least 1. Only that many entries of `sizes` and `strides` are valid.
  size_t rank = 0;
  // The number of elements that the loop visits, which is the first operand's. It may be 0.
  int64_t numel = 1;
  // The address of each operand's first element. Write only to the output. Where buffers are handles, see place_of.
  std::byte* data[kMaxOperands];
  // Each operand's own dtype.
  DType dtypes[kMaxOperands];
  // Whether each operand is in CPU memory. In a loop on another device, that marks the Scalars and 0-d CPU tensors.
  bool on_host[kMaxOperands];
  // The number of steps in each dimension of the loop, the innermost first.
  int64_t sizes[kMaxRank];
  // `strides[dim][k]` is the step in bytes of operand `k` along the loop's dimension `dim`. It is 0 where the operand
  // is broadcast.
  int64_t strides[kMaxRank][kMaxOperands];
};

}  // namespace keyway
