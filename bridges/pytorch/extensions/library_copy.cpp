#include "library_copy.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <keyway/error.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>

namespace keyway::pytorch {
namespace {

[[noreturn]] void fail_system(const char* step) {
  fail(ErrorCode::PluginNotLibrary, "Cannot ", step, ": ", std::generic_category().message(errno), ".");
}

[[noreturn]] void fail_damaged() {
  fail(ErrorCode::PluginNotLibrary, "It is not a whole shared library: the file is cut short or damaged.");
}

// The loader knows a library by the name that it was opened with, so the descriptor must then stay open for good.
std::string name_of_descriptor(int descriptor) { return concat("/proc/self/fd/", descriptor); }

}  // namespace

LibraryCopy::LibraryCopy(const std::filesystem::path& path) : folder_(path.parent_path()) {
  const size_t size = std::filesystem::file_size(path);
  original_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (original_ < 0) fail_system("open the library");
  absl::Cleanup undo = [&] {
    munmap(bytes_.data(), bytes_.size());
    close(original_);
  };
  // Changes to a private mapping stay in memory, and only the pages that are read take any.
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, original_, 0);
  if (start == MAP_FAILED) fail_system("map the library");
  bytes_ = {static_cast<std::byte*>(start), size};
  read();
  std::move(undo).Cancel();
}

LibraryCopy::~LibraryCopy() {
  munmap(bytes_.data(), bytes_.size());
  close(original_);
}

template <class T>
std::span<T> LibraryCopy::items_at(uint64_t offset, uint64_t bytes) const {
  if (offset > bytes_.size() || bytes > bytes_.size() - offset || offset % alignof(T) != 0) fail_damaged();
  return {reinterpret_cast<T*>(bytes_.data() + offset), bytes / sizeof(T)};
}

void LibraryCopy::read() {
  const auto& header = items_at<ElfW(Ehdr)>(0, sizeof(ElfW(Ehdr)))[0];
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr)))
    fail(ErrorCode::PluginNotLibrary, "It is not a shared library for this system.");
  for (const auto& segment : items_at<ElfW(Phdr)>(header.e_phoff, header.e_phnum * sizeof(ElfW(Phdr))))
    items_at<std::byte>(segment.p_offset, segment.p_filesz);
  const auto sections = items_at<ElfW(Shdr)>(header.e_shoff, header.e_shnum * sizeof(ElfW(Shdr)));
  for (const auto& section : sections) {
    if (section.sh_type == SHT_DYNAMIC) entries_ = items_at<ElfW(Dyn)>(section.sh_offset, section.sh_size);
    if (section.sh_type != SHT_DYNSYM || section.sh_link >= sections.size()) continue;
    symbols_ = items_at<Symbol>(section.sh_offset, section.sh_size);
    texts_ = items_at<char>(sections[section.sh_link].sh_offset, sections[section.sh_link].sh_size);
  }
  if (entries_.empty() || texts_.empty() || texts_.back() != '\0') fail_damaged();
}

const char* LibraryCopy::text_at(uint64_t index) const {
  if (index >= texts_.size()) fail_damaged();
  return &texts_[index];
}

std::vector<std::string> LibraryCopy::texts_of(int64_t tag) const {
  std::vector<std::string> texts;
  for (const auto& entry : entries_) {
    if (entry.d_tag == tag) texts.emplace_back(text_at(entry.d_un.d_val));
  }
  return texts;
}

std::vector<std::filesystem::path> LibraryCopy::search_folders() const {
  std::vector<std::filesystem::path> folders;
  for (const int64_t tag : {DT_RUNPATH, DT_RPATH}) {
    for (const std::string& text : texts_of(tag)) {
      for (const auto each : absl::StrSplit(text, ':', absl::SkipEmpty()))
        folders.emplace_back(
            absl::StrReplaceAll(each, {{"$ORIGIN", folder_.string()}, {"${ORIGIN}", folder_.string()}}));
    }
  }
  return folders;
}

// Empty text matches any. The list ends at its first null entry, so the others move up.
void LibraryCopy::erase_entries(int64_t tag, std::string_view text) {
  const auto unused = std::ranges::remove_if(entries_, [&](const auto& entry) {
    return entry.d_tag == tag && (text.empty() || text == text_at(entry.d_un.d_val));
  });
  std::ranges::fill(unused, ElfW(Dyn){});
}

void LibraryCopy::stop_needing(std::string_view library) { erase_entries(DT_NEEDED, library); }

void LibraryCopy::need_file(std::string_view library, const std::filesystem::path& file) {
  const std::string name = name_of_descriptor(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  for (const auto& entry : entries_) {
    if (entry.d_tag == DT_NEEDED && library == text_at(entry.d_un.d_val) && name.size() <= library.size())
      std::memcpy(&texts_[entry.d_un.d_val], name.c_str(), name.size() + 1);
  }
}

void LibraryCopy::bind(Symbol& symbol, const void* address) {
  symbol.st_shndx = SHN_ABS;
  symbol.st_value = reinterpret_cast<uintptr_t>(address);
  symbol.st_other = STV_HIDDEN;
}

void* LibraryCopy::open() {
  erase_entries(DT_SONAME, "");
  // The loader has one of each unique symbol for the whole process.
  for (Symbol& symbol : symbols_) {
    if (ELF64_ST_BIND(symbol.st_info) == STB_GNU_UNIQUE)
      symbol.st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
  }
  const auto end = std::ranges::find(entries_, DT_NULL, &ElfW(Dyn)::d_tag);
  if (entries_.end() - end >= 2) end->d_tag = DT_SYMBOLIC;

  const int copy = memfd_create("keyway-extension", MFD_CLOEXEC);
  if (copy < 0) fail_system("make a file in memory");
  absl::Cleanup undo = [&] { close(copy); };
  for (off_t done = 0; std::cmp_less(done, bytes_.size());) {
    if (sendfile(copy, original_, &done, bytes_.size()) <= 0) fail_system("copy the library");
  }
  for (const std::span<const std::byte> changed :
       {std::as_bytes(entries_), std::as_bytes(symbols_), std::as_bytes(texts_)}) {
    if (pwrite(copy, changed.data(), changed.size(), changed.data() - bytes_.data()) != std::ssize(changed))
      fail_system("copy the library");
  }
  void* handle = dlopen(name_of_descriptor(copy).c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle != nullptr) std::move(undo).Cancel();
  return handle;
}

}  // namespace keyway::pytorch
