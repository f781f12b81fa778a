// Writing, loading and unloading plugins. A plugin is native code, trusted as much as the program that loads it.
#pragma once

#include <keyway/library.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace keyway {

// What a plugin built with these headers needs of the library that loads it.
inline constexpr uint32_t kAbiVersion = 2;

// What a plugin's one exported function, keyway_plugin(), points at.
struct PluginInfo {
  uint32_t size;
  uint32_t abi_version;  // the least that the plugin needs
  const char* name;
  void (*entry_point)(Library& library);
};

namespace detail {
struct LoadedPlugin;
}

// One load of a plugin. Dropping the handle does not unload it.
class KEYWAY_API Plugin {
 public:
  explicit Plugin(std::shared_ptr<detail::LoadedPlugin> loaded) : loaded_(std::move(loaded)) {}
  // No move, so that no handle is ever empty.
  Plugin(const Plugin&) = default;
  Plugin& operator=(const Plugin&) = default;
  ~Plugin() = default;

  const std::string& name() const;
  const std::string& path() const;
  bool is_loaded() const;
  // Removes its registrations. The code stays mapped, so its tensors and calls in flight are safe.
  void unload() const;

 private:
  std::shared_ptr<detail::LoadedPlugin> loaded_;
};

// All or nothing: an error lists every problem and leaves the registry as it was.
// Loading a plugin that is already loaded gives that one. `path` is a file, or the bare name of a plugin that was
// installed with Keyway, such as "opencl". In a static build it is a linked plugin's CMake target.
KEYWAY_API Plugin load_plugin(const std::string& path);

// Loads the installed plugins that are not optional, then the files and folders in KEYWAY_PLUGIN_PATH (separated by
// colons). One that fails does not stop the rest: its error is returned, and later errors about missing kernels mention
// it. In a static build it loads every linked plugin instead.
KEYWAY_API std::vector<Error> load_default_plugins();

// In the order of loading.
KEYWAY_API std::vector<Plugin> list_plugins();

}  // namespace keyway

// Begins a plugin's entry point: `KEYWAY_PLUGIN(demo, lib) { lib.def(...); }`.
// NOLINTBEGIN(bugprone-macro-parentheses): `library` names a parameter
#define KEYWAY_PLUGIN(name, library)                                                           \
  static void keyway_register_##name(::keyway::Library&);                                      \
  extern "C" KEYWAY_API const ::keyway::PluginInfo* keyway_plugin() {                          \
    static constexpr ::keyway::PluginInfo kInfo = {sizeof kInfo, ::keyway::kAbiVersion, #name, \
                                                   keyway_register_##name};                    \
    return &kInfo;                                                                             \
  }                                                                                            \
  static void keyway_register_##name(::keyway::Library& library)
// NOLINTEND(bugprone-macro-parentheses)
