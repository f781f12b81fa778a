#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <keyway/device.h>
#include <keyway/device_info.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "ids/id_table.h"

namespace keyway {
namespace {

using detail::id_table;
using detail::IdTable;

bool is_device_type(const IdTable& table, TensorTypeId id) {
  return table.backends.has(id) && table[id].device_type == id;
}

bool is_device_index(const IdTable& table, TensorTypeId type, int index) {
  return index >= -1 && index <= (table.several_devices.has(type) ? std::numeric_limits<int16_t>::max() : 0);
}

// The two halves of "name" or "name:index". Each is empty if it is wrong.
struct DeviceText {
  DeviceText(std::string_view text, const IdTable& table) : name(text.substr(0, text.find(':'))) {
    for (const TensorTypeId id : table.backends) {
      if (is_device_type(table, id) && absl::EqualsIgnoreCase(table[id].name, std::string(name))) type = id;
    }
    int number = -1;
    if (name.size() == text.size() ||
        (absl::SimpleAtoi(std::string(text.substr(name.size() + 1)), &number) && number >= 0))
      index = number;
  }

  std::string_view name;
  std::optional<TensorTypeId> type;
  std::optional<int> index;
};

Device parse_device(std::string_view text) {
  const DeviceText parts(text, id_table());
  if (!parts.index) fail(ErrorCode::InvalidArgument, "'", text, "' is not a device: write a name, or name:index.");
  if (parts.type) return Device(*parts.type, *parts.index);
  std::vector<std::string> known;
  std::ranges::transform(device_types(), std::back_inserter(known), [](Device type) { return to_string(type); });
  fail(ErrorCode::NotFound, "There is no device '", parts.name, "'. The devices are: ", absl::StrJoin(known, ", "),
       ".\nLoad the plugin that provides it first.");
}

}  // namespace

std::optional<Device> detail::find_device(std::string_view text, const IdTable& table) {
  const DeviceText parts(text, table);
  if (!parts.type || !parts.index || !is_device_index(table, *parts.type, *parts.index)) return std::nullopt;
  return table.device(*parts.type, *parts.index);
}

std::vector<Device> device_types() {
  std::vector<Device> types;
  for (const TensorTypeId id : id_table().backends) {
    if (is_device_type(id_table(), id)) types.emplace_back(id);
  }
  return types;
}

Device::Device(TensorTypeId type, int index) : type_(type) {
  const IdTable& table = id_table();
  if (!is_device_type(table, type)) fail(ErrorCode::InvalidArgument, type, " is not a dense backend, so not a device.");
  const bool several = table.several_devices.has(type);
  if (!is_device_index(table, type, index)) {
    if (several || index < 0) fail(ErrorCode::InvalidArgument, index, " is not a device index.");
    fail(ErrorCode::InvalidArgument, "There is no device ", *this, ":", index, ": ", type, " has only one.");
  }
  if (several) index_ = static_cast<int16_t>(index);
}

Device::Device(std::string_view text) : Device(parse_device(text)) {}

TensorTypeId backend_for(Device device, Layout layout) {
  if (layout == Layout::Strided) return device.type();
  const IdTable& table = id_table();
  for (const TensorTypeId id : table.backends) {
    if (table[id].device_type == device.type() && table[id].layout == layout) return id;
  }
  fail(ErrorCode::NotFound, "No backend holds ", layout, " tensors on ", device, ".");
}

std::string_view to_string(Layout layout) {
  if (layout == Layout::Strided) return "strided";
  return layout == Layout::Sparse ? "sparse" : "opaque";
}

std::string to_string(Device device) {
  const std::string name = absl::AsciiStrToLower(std::string(device.type().name()));
  return device.index() < 0 ? name : concat(name, ":", device.index());
}

std::string to_string(TensorOptions options) {
  std::vector<std::string> parts;
  if (options.has_dtype()) parts.push_back(concat(options.dtype()));
  if (options.has_device()) parts.push_back(concat(options.device()));
  if (options.has_layout()) parts.push_back(concat(options.layout()));
  return concat("{", absl::StrJoin(parts, ", "), "}");
}

}  // namespace keyway
