// XLA's buffers as tensors, for the length of one call.
#pragma once

#include <absl/container/inlined_vector.h>
#include <keyway/detail/framework.h>
#include <keyway/ivalue.h>

#include "xla_abi.h"

namespace keyway::jax {

[[noreturn]] void fail_kept_view();

// A hash of the dtypes and shapes of a call's operands and outputs, which is never 0.
uint64_t hash_of_shapes(const xla::Frame& frame);

// While it is the thread's framework, a new tensor can get the memory of a free output that it fits.
class CallBuffers final : public detail::Framework {
 public:
  // Without `lends_outputs`, it only notes which tensors would have had an output's memory.
  CallBuffers(const xla::Frame& frame, Device device, bool lends_outputs);
  CallBuffers(const CallBuffers&) = delete;
  CallBuffers& operator=(const CallBuffers&) = delete;

  // Each of these takes the next operand. One that is read gives a read-only tensor.
  Tensor next_to_read();
  // The tensor is in the next output's memory, so these outputs come first.
  Tensor next_to_write();
  // The operand's last size, or its one element.
  int64_t next_size();
  IValue next_number();

  // Fills the outputs that are left with the tensors and the numbers in `results`. It is an error unless they are what
  // the outputs were made for.
  void deliver(ListRef<IValue> results);
  // Ends the call, whether or not it has failed. Whatever a kernel has kept is moved to memory of Keyway's own.
  // Returns false if something could not be, since another library has a view of it.
  bool take_back();
  // Whether the kernel still holds a tensor that had an output's memory, or would have had.
  bool has_kept_output() const;

  Memory allocate(Storage& storage, const Geometry& geometry, DType dtype) override;

 private:
  const xla::Buffer& next_operand();
  Tensor lend(const xla::Buffer& buffer, bool is_read_only);

  const xla::Frame& frame_;
  Device device_;
  bool lends_outputs_;
  int64_t operands_taken_ = 0;
  absl::InlinedVector<Tensor, 2> written_;
  absl::InlinedVector<Ref<Storage>, 6> lent_;     // the storages of the arguments
  absl::InlinedVector<Ref<Storage>, 4> holders_;  // by output: the last storage that was given its memory
};

}  // namespace keyway::jax
