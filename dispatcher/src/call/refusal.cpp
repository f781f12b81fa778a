#include <keyway/operator.h>
#include <keyway/refusal.h>

namespace keyway {

Refusal::Refusal(const OperatorHandle& op, ErrorCode code, std::string_view message)
    : Error(code, message), refused_(&op.table()) {}

Refusal::~Refusal() = default;

}  // namespace keyway
