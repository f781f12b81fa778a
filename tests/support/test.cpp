#include "support/test.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <numeric>
#include <sstream>

void skip_unless(bool possible, const char* reason) {
  if (possible) return;
  std::cout << "Skipped: " << reason << std::endl;  // NOLINT(performance-avoid-endl): nothing flushes after _Exit
  std::_Exit(KEYWAY_SKIPPED);
}

std::string message_of(kw::FunctionRef<void()> action) {
  try {
    action();
  } catch (const kw::Error& error) {
    return error.what();
  }
  FAIL("Nothing was thrown.");
  return "";
}

std::string standard_error_of(kw::FunctionRef<void()> action) {
  const TemporaryFolder folder;
  const int saved = dup(STDERR_FILENO);
  const int file = creat((folder / "err").c_str(), 0600);
  dup2(file, STDERR_FILENO);
  action();
  dup2(saved, STDERR_FILENO);
  close(file);
  close(saved);
  return read_file(folder / "err");
}

std::string plugin_path(std::string_view name) { return kw::concat(KEYWAY_TEST_PLUGINS "/lib", name, ".so"); }

kw::Plugin load_cpu() {
  for (const kw::Error& failure : kw::load_default_plugins()) FAIL(failure.what());
  for (const kw::Plugin& plugin : kw::list_plugins()) {
    if (plugin.name() == "cpu") return plugin;
  }
  throw std::runtime_error("The CPU plugin was not found.");
}

Tensor on(kw::Device device, kw::ListRef<int64_t> sizes) {
  return Tensor::allocate({.sizes = sizes, .strides = kw::contiguous_strides(sizes)}, DType::Float32, device);
}

Tensor counting(kw::ListRef<int64_t> sizes, DType dtype) {
  const Tensor numbers = kw::empty(sizes, DType::Int64);
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.numel(), 0);
  return kw::to(numbers, dtype);
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  if (const char* before = std::getenv(name)) before_ = before;
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "keyway-test-XXXXXX";
  REQUIRE(mkdtemp(name.data()) != nullptr);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_file(const std::string& path, std::string_view bytes) { std::ofstream(path, std::ios::binary) << bytes; }
