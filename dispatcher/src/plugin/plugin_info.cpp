// Reads the struct with which a plugin describes itself.
#include "c_api/c_errors.h"
#include "plugin/plugin_source.h"
#include "plugin/sized_struct.h"

namespace keyway::detail {
namespace {

void enter(void (*entry_point)(Library&), Library& library) { entry_point(library); }
void enter(KwError* (*entry_point)(KwLibrary*), Library& library) {
  throw_if(entry_point(reinterpret_cast<KwLibrary*>(&library)));
}

template <class Info>
FoundPlugin read_info(const Info& given, const char* function) {
  if (given.abi_version > kAbiVersion) {
    fail(ErrorCode::PluginTooNew, "It needs ABI version ", given.abi_version, ", but this Keyway has ", kAbiVersion,
         ". Upgrade Keyway, or rebuild the plugin.");
  }
  const std::optional<Info> info = read_sized(given);
  if (!info || info->name == nullptr || info->entry_point == nullptr) {
    fail(ErrorCode::PluginNoEntryPoint, "It is not a plugin: what ", function, " returns is incomplete.");
  }
  return {&given, info->name, info->abi_version,
          [entry_point = info->entry_point](Library& to) { enter(entry_point, to); }};
}

}  // namespace

FoundPlugin read_plugin(const PluginInfo& info) { return read_info(info, "keyway_plugin"); }

FoundPlugin read_plugin(const KwPlugin& info) { return read_info(info, "keyway_c_plugin"); }

}  // namespace keyway::detail
