// Where plugins come from. shared_object.cpp maps files; in a static build, linked_plugins.cpp takes its place.
#pragma once

#include <keyway/c_api.h>
#include <keyway/plugin.h>

#include <functional>
#include <string>
#include <vector>

namespace keyway::detail {

// A plugin that has been found but not yet run. It is written in C++ or in C.
struct FoundPlugin {
  const void* identity;  // the same each time for one plugin
  const char* name;
  uint32_t abi_version;
  std::function<void(Library&)> entry_point;
  std::string companion{};  // the path of a plugin to load with it, once its own registrations have succeeded
};

// These check what a plugin's one function has returned.
FoundPlugin read_plugin(const PluginInfo& info);
FoundPlugin read_plugin(const KwPlugin& info);

// `path`, or if it is the bare name of an installed plugin, what find_plugin knows that by.
std::string resolve_plugin_name(const std::string& path);

// Finds the plugin at a resolved path. Its code stays in the process for good. Only one thread may call this at a time.
FoundPlugin find_plugin(const std::string& path);

// What load_default_plugins() gives to load_plugin, in order.
std::vector<std::string> default_plugin_paths();

}  // namespace keyway::detail
