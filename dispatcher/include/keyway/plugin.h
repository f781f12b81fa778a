// Writing, loading and unloading plugins. A plugin is native code, trusted as much as the program that loads it.
#pragma once

#include <keyway/library.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace keyway {

// The ABI version of these headers, which a plugin built with them needs of the Keyway that loads it.
inline constexpr uint32_t kAbiVersion = 3;

// What a plugin's one exported function, keyway_plugin(), points at. KEYWAY_PLUGIN writes both.
struct PluginInfo {
  uint32_t size;                          // `sizeof(PluginInfo)`, as the plugin was built.
  uint32_t abi_version;                   // The least that the plugin needs. An older Keyway refuses it.
  const char* name;                       // The plugin's name, which appears in error messages.
  void (*entry_point)(Library& library);  // Registers everything, on each load. Keyway owns `library`.
};

namespace detail {
struct LoadedPlugin;
}

// A handle to one load of a plugin, from load_plugin. Copies are the same load, and any thread may use them. Dropping
// the handle does not unload the plugin.
class KEYWAY_API Plugin {
 public:
  // For Keyway's own use. Get a handle from load_plugin or list_plugins.
  explicit Plugin(std::shared_ptr<detail::LoadedPlugin> loaded) : loaded_(std::move(loaded)) {}
  // Copies the handle. There is no move, so that no handle is ever empty.
  Plugin(const Plugin&) = default;
  Plugin& operator=(const Plugin&) = default;
  ~Plugin() = default;

  // The name that the plugin gives itself, as in KEYWAY_PLUGIN.
  const std::string& name() const;
  // The path that it was loaded by, with an installed plugin's bare name resolved. In a static build, its target.
  const std::string& path() const;
  // Whether this load is still in effect. After `unload` it stays false, even if the plugin is loaded again.
  bool is_loaded() const;
  // Removes the plugin's registrations, however often load_plugin has returned it; a second call does nothing. The code
  // stays mapped, so its tensors and calls in flight are safe.
  void unload() const;

 private:
  std::shared_ptr<detail::LoadedPlugin> loaded_;
};

// Loads a plugin and runs its entry point. `path` is a file, or the bare name of a plugin that was installed with
// Keyway, such as "opencl". In a static build it is a linked plugin's CMake target.
//
// It is all or nothing: an error lists every problem and leaves the registry as it was. Loading a plugin that is
// already loaded gives that one. Old code stays mapped, so it is an error if the file has changed since it was first
// loaded. It is safe on any thread, and in another plugin's entry point.
KEYWAY_API Plugin load_plugin(const std::string& path);

// Loads the installed plugins that are not optional, which have the built-in operators' kernels, and then the files and
// folders in KEYWAY_PLUGIN_PATH (separated by colons). In a static build it loads every linked plugin instead. One that
// fails does not stop the rest: its error is returned, and later errors about missing kernels mention it.
KEYWAY_API std::vector<Error> load_default_plugins();

// The plugins that are loaded now, in the order of loading.
KEYWAY_API std::vector<Plugin> list_plugins();

}  // namespace keyway

// Begins a plugin's entry point, of which it has one: `KEYWAY_PLUGIN(demo, lib) { lib.def(...); }`. `name` is an
// identifier that names the plugin, and `library` names the body's `Library&`, which Keyway owns. The body runs on each
// load. Its registrations take effect together when it returns; if it throws or one is refused, none does.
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
