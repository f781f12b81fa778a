#include <absl/cleanup/cleanup.h>
#include <keyway/detail/float_mode.h>
#include <keyway/plugin.h>

#include <filesystem>
#include <mutex>

#include "plugin/plugin_source.h"
#include "registry/library_state.h"

namespace keyway {

struct detail::LoadedPlugin {
  const void* identity;
  std::string name;
  std::string path;
  std::unique_ptr<Library> library;  // null while the entry point runs, and after unloading
};

namespace {

namespace fs = std::filesystem;
using detail::LoadedPlugin;

struct Loader {
  std::recursive_mutex mutex;  // an entry point may load the plugins that it needs
  std::vector<std::shared_ptr<LoadedPlugin>> plugins;
};

Loader& loader() {
  static auto* const kLoader = new Loader;
  return *kLoader;
}

Plugin load(const std::string& path) {
  const std::lock_guard lock(loader().mutex);
  // A library built with -ffast-math changes the mode as it loads.
  const detail::FloatModeGuard unchanged{detail::FloatMode()};
  const detail::FoundPlugin info = detail::find_plugin(path);
  for (const std::shared_ptr<LoadedPlugin>& plugin : loader().plugins) {
    if (plugin->identity != info.identity) continue;
    if (!plugin->library)
      fail(ErrorCode::Registration, "Its own entry point is still running, and tries to load it again.");
    return Plugin(plugin);
  }
  auto plugin =
      std::make_shared<LoadedPlugin>(LoadedPlugin{.identity = info.identity, .name = info.name, .path = path});
  loader().plugins.push_back(plugin);
  absl::Cleanup forget = [&] { std::erase(loader().plugins, plugin); };
  plugin->library = run_entry_point(detail::registry(), info.name, info.abi_version, info.entry_point);
  if (!info.companion.empty()) load(info.companion);
  std::move(forget).Cancel();
  return Plugin(plugin);
}

}  // namespace

const std::string& Plugin::name() const { return loaded_->name; }

const std::string& Plugin::path() const { return loaded_->path; }

bool Plugin::is_loaded() const {
  const std::lock_guard lock(loader().mutex);
  return loaded_->library != nullptr;
}

void Plugin::unload() const {
  const std::lock_guard lock(loader().mutex);
  const std::unique_ptr<Library> library = std::move(loaded_->library);
  std::erase(loader().plugins, loaded_);
}

Plugin load_plugin(const std::string& path) {
  const auto failure = [&](ErrorCode code, const char* reason) {
    Error error(code, concat("The plugin ", path, " failed to load. ", reason));
    detail::registry().note_plugin_failure(path, error.what());
    return error;
  };
  try {
    Plugin plugin = load(detail::resolve_plugin_name(path));
    detail::registry().note_plugin_failure(path, "");
    return plugin;
  } catch (const Error& error) {
    throw failure(error.code(), error.what());
  } catch (const fs::filesystem_error& error) {
    throw failure(ErrorCode::PluginMissing, error.what());
  }
}

std::vector<Error> load_default_plugins() {
  std::vector<Error> failures;
  for (const std::string& path : detail::default_plugin_paths()) {
    try {
      load_plugin(path);
    } catch (const Error& error) {
      failures.push_back(error);
    }
  }
  return failures;
}

std::vector<Plugin> list_plugins() {
  const std::lock_guard lock(loader().mutex);
  std::vector<Plugin> loaded;
  for (const std::shared_ptr<LoadedPlugin>& plugin : loader().plugins) {
    if (plugin->library) loaded.emplace_back(plugin);
  }
  return loaded;
}

}  // namespace keyway
