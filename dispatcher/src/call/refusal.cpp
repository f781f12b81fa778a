#include <keyway/operator.h>
#include <keyway/refusal.h>

namespace keyway {

Refusal::Refusal(const OperatorHandle& op, ErrorCode code, std::string_view message)
    : Error(code, message), refused_(&op.table()) {}

Refusal::~Refusal() = default;

bool Refusal::take(const OperatorHandle& op) { return std::exchange(refused_, nullptr) == &op.table(); }

void detail::name_operator(UnnamedError& error, const CallTable& table) { error.name(table.handle->name()); }

}  // namespace keyway
