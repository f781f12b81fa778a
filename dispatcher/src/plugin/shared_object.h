// Maps a plugin's file and finds its entry point.
#pragma once

#include <keyway/plugin.h>

#include <filesystem>
#include <functional>

namespace keyway::detail {

// Of a plugin in C++ or one in C.
struct MappedPlugin {
  const void* identity;  // the same each time for one file
  const char* name;
  std::function<void(Library&)> entry_point;
};

// The code stays mapped for good. One thread at a time.
MappedPlugin map_plugin(const std::filesystem::path& path);

// Where plugins are installed: `keyway/` beside libkeyway.
std::filesystem::path installed_plugin_folder();

}  // namespace keyway::detail
