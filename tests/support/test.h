// What every test includes: Keyway's kit for Catch2, and a few helpers.
#pragma once

#include <keyway/catch2.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kw = keyway;
using kw::DType;
using kw::IValue;
using kw::Tensor;
using kw::testing::arithmetic_dtypes;
using kw::testing::storage_dtypes;

// Otherwise it ends the process, with the status that CTest takes for "skipped".
void skip_unless(bool possible, const char* reason);

// The message of the Error that `action` throws.
std::string message_of(kw::FunctionRef<void()> action);

// What `action` writes there.
std::string standard_error_of(kw::FunctionRef<void()> action);

// Of tests/plugins/NAME.cpp.
std::string plugin_path(std::string_view name);
// Loads the default plugins, and returns the CPU's.
kw::Plugin load_cpu();

Tensor on(kw::Device device, kw::ListRef<int64_t> sizes = {2});
// 0, 1, 2, ... in row-major order.
Tensor counting(kw::ListRef<int64_t> sizes, DType dtype = DType::Float32);

// In row-major order, converted to T.
template <class T = double>
std::vector<T> values_of(const Tensor& tensor) {
  const Tensor host = kw::copy_(kw::empty(tensor.sizes(), kw::kDTypeOf<T>), tensor);
  return {host.data<T>(), host.data<T>() + host.numel()};
}

using Doubles = std::vector<double>;
using Ints = std::vector<int64_t>;

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> before_;
};

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string operator/(std::string_view name) const { return path_ / name; }
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view bytes);
