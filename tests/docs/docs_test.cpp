// The manual's code comes from files that are compiled, and its links lead somewhere.
#include <sstream>

#include "support/test.h"

namespace {

namespace fs = std::filesystem;

std::vector<fs::path> pages() {
  std::vector<fs::path> found = {fs::path(KEYWAY_SOURCE) / "README.md"};
  for (const fs::path& file : fs::recursive_directory_iterator(fs::path(KEYWAY_SOURCE) / "docs")) {
    if (file.extension() == ".md") found.push_back(file);
  }
  return found;
}

std::vector<std::string> trimmed_lines(const fs::path& file) {
  std::istringstream text(read_file(file));
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line.erase(0, line.find_first_not_of(' ')));
  return lines;
}

}  // namespace

// A block follows `<!-- path -->`, and may leave lines out.
TEST_CASE("the manual quotes its C++ from the sources") {
  int blocks = 0;
  for (const fs::path& page : pages()) {
    const std::vector<std::string> lines = trimmed_lines(page);
    for (size_t i = 1; i < lines.size(); ++i) {
      const std::string& mark = lines[i - 1];
      CAPTURE(page, i);
      if (lines[i] == "```cpp" || lines[i] == "```c") REQUIRE(mark.starts_with("<!-- "));
      if (!mark.starts_with("<!-- ")) continue;
      const std::vector<std::string> source = trimmed_lines(fs::path(KEYWAY_SOURCE) / mark.substr(5, mark.size() - 9));
      auto next = source.begin();
      for (++blocks, ++i; lines.at(i) != "```"; ++i) {
        if (lines[i] == "// ..." || lines[i] == "# ...") continue;
        next = std::find(next, source.end(), lines[i]);
        INFO(lines[i]);
        REQUIRE(next != source.end());
      }
    }
  }
  CHECK(blocks > 0);
}

TEST_CASE("the manual links only to files that exist") {
  for (const fs::path& page : pages()) {
    const std::string text = read_file(page);
    for (size_t at = text.find("]("); at != std::string::npos; at = text.find("](", at + 1)) {
      const std::string target = text.substr(at + 2, text.find_first_of(")#", at) - at - 2);
      CAPTURE(page, target);
      if (target.ends_with(".md") || target.ends_with(".svg")) CHECK(fs::exists(page.parent_path() / target));
    }
  }
}
