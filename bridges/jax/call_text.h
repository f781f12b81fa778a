// The text that tells XLA's handler what to call. python/keyway/jax/_call_text.py writes it, and has its format.
#pragma once

#include <keyway/detail/bridged_op.h>

#include <array>
#include <atomic>
#include <string_view>
#include <vector>

#include "buffers.h"

namespace keyway::jax {

// An operator, with the values of its arguments that are not operands.
class Call {
 public:
  // Returns the call for that text, which lasts for the process. Bad text and an unknown operator are errors.
  static const Call& find(std::string_view text);

  void run(const xla::Frame& frame, Device device) const;
  const OperatorHandle& op() const { return op_.op(); }

 private:
  class Reader;
  // A value that is known now, or a list, or one that each call takes from an operand.
  struct Value {
    enum class Source : uint8_t { Constant, List, Tensor, Size, Number };
    Source source = Source::Constant;
    IValue constant{};
    std::vector<Value> items{};
  };

  explicit Call(Reader&& reader);
  void run_with(CallBuffers& buffers) const;
  // Gives `value` the type of that argument. One that cannot have it is left for the call to refuse.
  void convert(size_t index, IValue& value) const;
  static IValue value_for_call(const Value& value, bool is_written, CallBuffers& buffers);

  detail::BridgedOp op_;
  std::vector<Value> arguments_;
  std::vector<bool> is_written_;
  // A kernel may keep what it allocates, as a cache, and go on using its address. So it gets XLA's outputs only once it
  // has kept nothing in a call with the same shapes. This has the hashes of the latest such shapes.
  mutable std::array<std::atomic<uint64_t>, 64> tried_shapes_{};
};

}  // namespace keyway::jax
