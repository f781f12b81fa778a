#include <keyway/error.h>
#include <keyway/type_id.h>

#include "ids/id_table.h"

namespace keyway {

using detail::id_table;
using detail::IdTable;

std::string_view TensorTypeId::name() const {
  const IdTable& table = id_table();
  return table.all.has(*this) ? std::string_view(table[*this].name) : "(undeclared id)";
}

bool TensorTypeId::is_backend() const { return id_table().backends.has(*this); }

bool TensorTypeId::is_layer() const {
  const IdTable& table = id_table();
  return (table.all - table.backends).has(*this);
}

TensorTypeId TensorTypeSet::highest() const {
  const IdTable& table = id_table();
  if ((*this & table.all).empty()) fail(ErrorCode::InvalidArgument, "An empty TensorTypeSet has no highest id.");
  return table.highest(*this & table.all);
}

std::string to_string(TensorTypeSet set) {
  std::string text;
  for (const TensorTypeId id : id_table().order) {
    if ((set - detail::kFlags).has(id)) text += concat(text.empty() ? "" : ", ", id);
  }
  return text;
}

}  // namespace keyway
