// Plugins as shared libraries.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_split.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <system_error>
#include <tuple>

#include "plugin/plugin_source.h"

namespace keyway::detail {
namespace {

namespace fs = std::filesystem;

using FileVersion = std::tuple<dev_t, ino_t, off_t, time_t, int64_t>;

FileVersion version_of(const struct stat& file) {
  return {file.st_dev, file.st_ino, file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
}

// dlopen dies of SIGBUS on a library that was cut short, as by an interrupted copy.
bool is_truncated(const fs::path& path, uint64_t size) {
  std::ifstream file(path, std::ios::binary);
  ElfW(Ehdr) header{};
  if (!file.read(reinterpret_cast<char*>(&header), sizeof header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr))) {
    return false;  // dlopen refuses these itself
  }
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (int i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    if (!file.read(reinterpret_cast<char*>(&segment), sizeof segment)) return true;
    if (segment.p_offset > size || segment.p_filesz > size - segment.p_offset) return true;
  }
  return false;
}

// dlsym also searches the libraries that this one links to, which may be plugins themselves.
void* own_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  void* owner = nullptr;
  void* self = nullptr;
  Dl_info unused;
  if (symbol == nullptr || dladdr1(symbol, &unused, &owner, RTLD_DL_LINKMAP) == 0) return nullptr;
  return dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&self)) == 0 && self == owner ? symbol : nullptr;
}

void* base_of(void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

// A tool that packs a plugin with its libraries gives libkeyway a new name. That copy has a registry of its own.
void check_same_keyway(void* library) {
  void* theirs = dlsym(library, "keyway_error_new");
  Dl_info info{};
  if (theirs == nullptr || dladdr(theirs, &info) == 0 || info.dli_fbase == base_of(reinterpret_cast<void*>(base_of)))
    return;
  fail(ErrorCode::PluginNotLibrary, "It is linked to a second copy of Keyway, ", info.dli_fname,
       ". It must use libkeyway.so.1 itself: give auditwheel `--exclude libkeyway.so.1`.");
}

// Calls the function through which a library describes its plugin. Info is PluginInfo or KwPlugin. It returns nothing
// if the library has no such function.
template <class Info>
std::optional<FoundPlugin> ask(void* library, const char* function) {
  const auto describe = reinterpret_cast<const Info* (*)()>(own_symbol(library, function));
  const Info* info = describe != nullptr ? describe() : nullptr;
  return info != nullptr ? std::optional(read_plugin(*info)) : std::nullopt;
}

// The folder of installed plugins, which is `keyway/` beside libkeyway.
fs::path installed_plugin_folder() {
  // The loader records the folder as an absolute path, so this survives a change of working directory.
  void* self = nullptr;
  Dl_info unused;
  std::string folder(PATH_MAX, '\0');
  if (dladdr1(reinterpret_cast<void*>(installed_plugin_folder), &unused, &self, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(self, RTLD_DI_ORIGIN, folder.data()) != 0) {
    fail(ErrorCode::PluginMissing, "Cannot tell where libkeyway is installed.");
  }
  return fs::path(folder.c_str()) / "keyway";  // NOLINT(readability-redundant-string-cstr): stops at the first NUL
}

// Whether the file seems to be one of PyTorch's extensions. Opening one with dlopen would register it with PyTorch.
bool is_torch_extension(const fs::path& path, size_t size) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) return false;  // dlopen says why
  const absl::Cleanup unmap = [&] { munmap(bytes, size); };
  // The names of symbols and libraries end in a null byte.
  const auto has = [&](const auto& name) { return memmem(bytes, size, name, sizeof name) != nullptr; };
  return !has("keyway_plugin") && !has("keyway_c_plugin") &&
         (has("aoti_torch_delete_library_object") || has("libtorch_cpu.so") || has("libc10.so"));
}

// Has the optional plugin in bridges/pytorch/extensions open the file.
FoundPlugin open_torch_extension(const fs::path& path) {
  const std::string support = installed_plugin_folder() / "optional" / "libkeyway_pytorch_extensions.so";
  void* library = dlopen(support.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) {
    fail(ErrorCode::PluginMissing, "It is an extension of PyTorch's. Keyway loads those with a plugin that is built ",
         "only where Eigen is installed: ", dlerror());
  }
  FoundPlugin found{};
  reinterpret_cast<void (*)(const char*, FoundPlugin*)>(dlsym(library, "keyway_open_extension"))(path.c_str(), &found);
  found.companion = support;
  return found;
}

// `place` itself, or if it is a folder the libraries in it, by name.
std::vector<fs::path> plugin_files(const fs::path& place) {
  std::error_code unreadable;
  fs::directory_iterator folder(place, unreadable);
  if (unreadable) return {place};
  std::vector<fs::path> files;
  for (const fs::directory_entry& file : folder) {
    if (file.path().extension() == ".so") files.push_back(file.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

std::string resolve_plugin_name(const std::string& path) {
  std::error_code ignored;
  if (path.find_first_of("/.") != std::string::npos || fs::is_regular_file(path, ignored)) return path;
  const fs::path installed = installed_plugin_folder();
  for (const fs::path& folder : {installed / "optional", installed}) {
    if (const fs::path file = folder / concat("libkeyway_", path, ".so"); fs::exists(file, ignored)) return file;
  }
  return path;
}

FoundPlugin find_plugin(const std::string& path) {
  static auto* const kMapped = new std::map<fs::path, FileVersion>;

  struct stat file{};
  if (stat(path.c_str(), &file) != 0) {
    fail(ErrorCode::PluginMissing, std::generic_category().message(errno),
         path.find_first_of("/.") == std::string::npos ? ", and no installed plugin has that name." : ".");
  }
  if (!S_ISREG(file.st_mode)) fail(ErrorCode::PluginNotLibrary, "It is not a shared library, nor a file at all.");
  // dlopen knows libraries by name, so it gets the one name that this file has.
  const fs::path real = fs::canonical(path);
  if (const auto before = kMapped->find(real); before != kMapped->end() && before->second != version_of(file)) {
    fail(ErrorCode::PluginChanged,
         "The file has changed since it was first loaded, and the old code would run. "
         "Give the new build another name, or restart.");
  }
  if (is_truncated(real, static_cast<uint64_t>(file.st_size))) {
    fail(ErrorCode::PluginNotLibrary, "It is not a whole shared library: the file is cut short.");
  }
  if (is_torch_extension(real, static_cast<size_t>(file.st_size))) {
    FoundPlugin extension = open_torch_extension(real);
    kMapped->emplace(real, version_of(file));
    return extension;
  }
  void* library = dlopen(real.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr)
    fail(ErrorCode::PluginNotLibrary, "It is not a shared library that can be loaded: ", dlerror());
  kMapped->emplace(real, version_of(file));
  check_same_keyway(library);

  if (const auto plugin = ask<PluginInfo>(library, "keyway_plugin")) return *plugin;
  if (const auto plugin = ask<KwPlugin>(library, "keyway_c_plugin")) return *plugin;
  fail(ErrorCode::PluginNoEntryPoint,
       "It is a shared library but not a plugin: it has no KEYWAY_PLUGIN or keyway_c_plugin.");
}

std::vector<std::string> default_plugin_paths() {
  std::vector<std::string> places = {installed_plugin_folder()};
  if (const char* more = std::getenv("KEYWAY_PLUGIN_PATH")) {
    for (const auto place : absl::StrSplit(more, ':', absl::SkipEmpty())) places.emplace_back(place);
  }
  std::vector<std::string> paths;
  for (const std::string& place : places) {
    for (const fs::path& file : plugin_files(place)) paths.push_back(file);
  }
  return paths;
}

}  // namespace keyway::detail
