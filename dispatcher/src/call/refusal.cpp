#include <keyway/operator.h>
#include <keyway/refusal.h>

namespace keyway {

Refusal::Refusal(const OperatorHandle& op, ErrorCode code, std::string_view message)
    : Error(code, message), refused_(&op.table()) {}

Refusal::~Refusal() = default;

bool Refusal::take(const OperatorHandle& op) {
  if (unnamed_) fail(code(), op.name(), ": ", what());
  return std::exchange(refused_, nullptr) == &op.table();
}

}  // namespace keyway
