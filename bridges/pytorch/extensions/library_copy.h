// A private copy in memory of a shared library, whose links to other libraries can be changed before it is opened.
#pragma once

#include <link.h>

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace keyway::pytorch {

class LibraryCopy {
 public:
  using Symbol = ElfW(Sym);

  // It is an error if the file is not a whole shared library. The file itself is never changed.
  explicit LibraryCopy(const std::filesystem::path& path);
  LibraryCopy(const LibraryCopy&) = delete;
  LibraryCopy& operator=(const LibraryCopy&) = delete;
  ~LibraryCopy();

  // The names of the libraries that it needs, and the folders in which it says to look, with $ORIGIN filled in.
  std::vector<std::string> needed() const { return texts_of(DT_NEEDED); }
  std::vector<std::filesystem::path> search_folders() const;
  std::span<Symbol> symbols() const { return symbols_; }
  const char* name_of(const Symbol& symbol) const { return text_at(symbol.st_name); }

  void stop_needing(std::string_view library);
  // Makes it need that very file in place of `library`, if there is room in the name. For a library that has been
  // loaded, but whose own name for itself is another.
  void need_file(std::string_view library, const std::filesystem::path& file);
  // Makes every use of the symbol a use of that address, so that the loader does not look it up.
  static void bind(Symbol& symbol, const void* address);

  // Loads the copy for good, and returns its handle, or null with the reason in dlerror. No other library can be linked
  // to it by name, and it uses its own definitions even if the process has the original's too. It must have stopped
  // needing some library.
  void* open();

 private:
  template <class T>
  std::span<T> items_at(uint64_t offset, uint64_t bytes) const;
  const char* text_at(uint64_t index) const;
  std::vector<std::string> texts_of(int64_t tag) const;
  void erase_entries(int64_t tag, std::string_view text);
  void read();

  std::filesystem::path folder_;
  int original_ = -1;
  std::span<std::byte> bytes_;
  std::span<ElfW(Dyn)> entries_;
  std::span<Symbol> symbols_;
  std::span<char> texts_;
};

}  // namespace keyway::pytorch
