#include "registry/catalog.h"

namespace keyway::detail {

Candidate Catalog::candidate(const Operator& op, KernelKey key, const Registration* declined) const noexcept {
  const bool is_id = key.index() != kComposite.index();
  Candidate found;
  bool passed = declined == nullptr;
  const auto search = [&](const Kernels& kernels, KernelKey wanted, Coverage kind) {
    for (size_t i = kernels.size(); i-- > 0 && found.registration == nullptr;) {
      const Registration* each = kernels[i];
      if (each->key.index() != wanted.index()) continue;
      if (passed) found = {each, each->record.get() == &no_kernel() ? Coverage::Fallthrough : kind};
      passed = each == declined;
    }
  };
  if (is_id) search(op.kernels, key, Coverage::Kernel);
  if (!is_id || TensorTypeId(key.index()).is_backend()) search(op.kernels, kComposite, Coverage::Composite);
  if (is_id) search(fallbacks[key.index()], key, Coverage::Fallback);
  return found;
}

const Operator* Catalog::find_defined(const Entry& entry) const {
  const Operator& op = operators.find(entry.name)->second;
  return op.definition != nullptr && op.definition->entry == &entry ? &op : nullptr;
}

std::string key_name(KernelKey key, const IdTable& ids) {
  return key.index() == kComposite.index() ? "composite" : ids[TensorTypeId(key.index())].name;
}

}  // namespace keyway::detail
