// The optional plugin "pytorch_extensions". It opens libraries that were built against PyTorch's stable C ABI, with
// Keyway in the place of PyTorch, and defines the operators of PyTorch's that those call.
#include <absl/strings/str_join.h>
#include <cxxabi.h>
#include <dlfcn.h>

#include <cstring>
#include <map>
#include <set>

#include "aten.h"
#include "extension.h"
#include "library_copy.h"
#include "plugin/plugin_source.h"

namespace keyway::pytorch {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

// A library that needs PyTorch, once its copy has been loaded.
struct Opened {
  std::string name;
  void* handle = nullptr;
  std::set<std::string, std::less<>> defined{};  // the symbols that it has for others
  std::vector<fs::path> parts{};                 // the libraries that it needs which register something too
  Extension extension{};
};

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool is_pytorch(std::string_view library) {
  return starts_with_any(library, {"libtorch.", "libtorch_", "libc10.", "libc10_"});
}

bool is_of_cpp_abi(std::string_view symbol) {
  for (const std::string_view start : {"_ZNK", "_ZN", "_ZTVN", "_ZTIN"}) {
    if (symbol.starts_with(start))
      return starts_with_any(symbol.substr(start.size()), {"2at", "3c10", "5torch", "6caffe2"});
  }
  return false;
}

std::string demangled(const char* symbol) {
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : symbol;
}

[[noreturn]] void fail_missing(const std::string& library) {
  constexpr std::pair<std::string_view, const char*> kPackages[] = {
      {"libcudart", "PyPI's nvidia-cuda-runtime, which needs no GPU"},
      {"libnvrtc", "PyPI's nvidia-cuda-nvrtc"},
      {"libcublas", "PyPI's nvidia-cublas"},
      {"libcuda.", "NVIDIA's driver"},
      {"libheif", "libheif1"},
      {"libav", "FFmpeg, of the version that the extension's name gives"},
      {"libsw", "FFmpeg"}};
  const auto* package =
      std::ranges::find_if(kPackages, [&](const auto& each) { return library.starts_with(each.first); });
  fail(ErrorCode::PluginNotLibrary, "It needs ", library, ", which was not found. ",
       package != std::end(kPackages)
           ? concat("That comes with ", package->second, ". ")
           : "If the extension's wheel has a folder such as torchvision.libs, it may be there. ",
       "Install it beside the extension's package, or add its folder to LD_LIBRARY_PATH.");
}

// PyTorch's wheels have this function of libstdc++ 13's, and so an extension may use it even where libstdc++ is older.
// It is the case of std::string::replace in which the new text is part of the old.
constexpr const char* kReplaceCold = "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE15_M_replace_coldEPcmPKcmm";
void replace_cold(void* /*string*/, char* place, size_t old_size, const char* text, size_t new_size, size_t tail_size) {
  const std::string replacement(text, new_size);
  std::memmove(place + new_size, place + old_size, tail_size);
  replacement.copy(place, new_size);
}

// Gives the copy Keyway's function for each of PyTorch's that it uses.
void bind_to_keyway(const LibraryCopy& copy) {
  std::vector<std::string> lacking;
  for (LibraryCopy::Symbol& symbol : copy.symbols()) {
    if (symbol.st_shndx != SHN_UNDEF) continue;
    const char* name = copy.name_of(symbol);
    const bool is_optional = ELF64_ST_BIND(symbol.st_info) == STB_WEAK;
    if (is_of_cpp_abi(name) && !is_optional) {
      fail(ErrorCode::PluginNotLibrary, "It uses PyTorch's C++ ABI, such as ", demangled(name),
           ". Keyway can load only an extension that keeps to PyTorch's stable C ABI.");
    }
    if (std::strcmp(name, kReplaceCold) == 0) LibraryCopy::bind(symbol, reinterpret_cast<void*>(replace_cold));
    if (!starts_with_any(name, {"aoti_", "torch_"})) continue;
    if (look_up(name) == nullptr && !is_optional) lacking.emplace_back(name);
    LibraryCopy::bind(symbol, look_up(name));
  }
  if (!lacking.empty())
    fail(ErrorCode::PluginNotLibrary,
         "It uses functions of PyTorch's stable ABI that Keyway lacks: ", absl::StrJoin(lacking, ", "), ".");
}

// The loader cannot link a copy to another by name. A variable that both define, as an inline one is, must be one.
void bind_to_part(const LibraryCopy& copy, const Opened& part) {
  for (LibraryCopy::Symbol& symbol : copy.symbols()) {
    const bool is_shared = ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && ELF64_ST_BIND(symbol.st_info) != STB_GLOBAL;
    if ((symbol.st_shndx == SHN_UNDEF || is_shared) && part.defined.contains(copy.name_of(symbol)))
      LibraryCopy::bind(symbol, dlsym(part.handle, copy.name_of(symbol)));
  }
}

// Where pip puts the libraries that a wheel at `path` may need: beside it, or in NVIDIA's packages.
Folders package_folders(const fs::path& path) {
  Folders folders = {path.parent_path()};
  for (fs::path above = path.parent_path(); above.has_relative_path(); above = above.parent_path()) {
    std::error_code absent;
    for (const fs::directory_entry& package : fs::directory_iterator(above / "nvidia", absent))
      folders.push_back(package.path() / "lib");
    if (!absent) break;
  }
  return folders;
}

// Returns null if the library does not need PyTorch, which is then loaded as it is. Only one thread is ever here.
const Opened* open_library(const fs::path& found_at, Folders folders);

// Loads what the copy needs, since the copy is in no folder from which the loader could find that.
void open_needed(LibraryCopy& copy, const Folders& folders, Opened& opened) {
  const bool uses_nvrtc = std::ranges::any_of(
      copy.symbols(), [&](const auto& each) { return starts_with_any(copy.name_of(each), {"nvrtc"}); });
  for (const std::string& name : copy.needed()) {
    // PyTorch's build links every extension to NVRTC, which is large.
    if (is_pytorch(name) || (name.starts_with("libnvrtc.") && !uses_nvrtc)) {
      copy.stop_needing(name);
      continue;
    }
    const auto folder = std::ranges::find_if(folders, [&](const fs::path& each) { return fs::exists(each / name); });
    if (folder == folders.end()) {
      if (dlopen(name.c_str(), RTLD_NOW) == nullptr) fail_missing(name);
    } else if (const Opened* part = open_library(*folder / name, folders)) {
      copy.stop_needing(name);
      bind_to_part(copy, *part);
      if (!part->extension.is_empty()) opened.parts.push_back(*folder / name);
    } else if (dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr) {
      copy.need_file(name, *folder / name);
    }
  }
}

const Opened* open_library(const fs::path& found_at, Folders folders) {
  const fs::path path = fs::canonical(found_at);
  static auto* const kOpened = new std::map<fs::path, Opened>;
  if (const auto found = kOpened->find(path); found != kOpened->end()) return &found->second;
  LibraryCopy copy(path);
  const bool needs_pytorch = folders.empty() || std::ranges::any_of(copy.needed(), is_pytorch);
  if (!needs_pytorch && dlopen(found_at.filename().c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr) return nullptr;
  if (needs_pytorch) bind_to_keyway(copy);
  if (folders.empty()) folders = package_folders(path);
  const Folders own = copy.search_folders();
  folders.insert(folders.begin(), own.begin(), own.end());
  Opened opened{.name = path.stem()};
  open_needed(copy, folders, opened);
  opened.extension.record([&] { opened.handle = needs_pytorch ? copy.open() : dlopen(path.c_str(), RTLD_NOW); });
  if (opened.handle == nullptr)
    fail(ErrorCode::PluginNotLibrary, path.filename().string(), " cannot be loaded: ", dlerror());
  if (!needs_pytorch) return nullptr;
  for (const LibraryCopy::Symbol& symbol : copy.symbols()) {
    if (symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS && ELF64_ST_TYPE(symbol.st_info) != STT_TLS)
      opened.defined.emplace(copy.name_of(symbol));
  }
  return &kOpened->emplace(path, std::move(opened)).first->second;
}

}  // namespace
}  // namespace keyway::pytorch

// libkeyway calls this for a library that is not a plugin, and that mentions PyTorch. `path` is canonical.
extern "C" [[gnu::visibility("default")]] void keyway_open_extension(const char* path,
                                                                     keyway::detail::FoundPlugin* found) {
  const auto* opened = keyway::pytorch::open_library(path, {});
  *found = {.identity = opened,
            .name = opened->name.c_str(),
            .abi_version = keyway::kAbiVersion,
            .entry_point = [opened](keyway::Library& library) {
              for (const std::filesystem::path& part : opened->parts) keyway::load_plugin(part);
              opened->extension.register_with(library);
            }};
}

KEYWAY_PLUGIN(pytorch_extensions, lib) {
  keyway::pytorch::AtenLibrary aten(lib);
  keyway::pytorch::define_memory_operators(aten);
  keyway::pytorch::define_arithmetic_operators(aten);
}
