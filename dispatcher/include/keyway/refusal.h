// An error with which a kernel says that its call has written nothing.
#pragma once

#include <keyway/abi1.h>

#include <string_view>

namespace keyway {

// When a kernel throws, the versions of the tensors that its operator writes increase, since it may have changed some.
// A layer or a kernel that has written nothing can throw this instead, and they stay as they were. Any call further out
// treats it as an ordinary Error.
class KEYWAY_API Refusal : public Error {
 public:
  // `op` is the operator whose kernel throws it.
  Refusal(const OperatorHandle& op, ErrorCode code, std::string_view message);
  Refusal(const Refusal&) = default;
  Refusal& operator=(const Refusal&) = default;
  ~Refusal() override;

  // For each call that it passes through: whether that is the first, and the one it refuses.
  bool take(const OperatorHandle& op);

 private:
  const detail::DispatchTable* refused_;
};

}  // namespace keyway
