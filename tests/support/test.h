// What every test includes: Catch2, in version 2.13 or 3, and a few helpers.
#pragma once

#include <keyway/keyway.h>
#include <keyway/ops.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif

namespace kw = keyway;
using kw::DType;
using kw::IValue;
using kw::Tensor;

// What is wrong with the way `action` fails; empty if it throws an Error with that code and all of `parts`.
std::string refusal_fault(kw::FunctionRef<void()> action, kw::ErrorCode code, kw::ListRef<std::string_view> parts);

#define KEYWAY_REFUSES(expression, code, ...)                                                                 \
  do {                                                                                                        \
    const std::string fault = refusal_fault([&] { (void)(expression); }, kw::ErrorCode::code, {__VA_ARGS__}); \
    INFO(#expression << ": " << fault);                                                                       \
    CHECK(fault.empty());                                                                                     \
  } while (false)

// The message of the Error that `action` throws.
std::string message_of(kw::FunctionRef<void()> action);

// What `action` writes there.
std::string standard_error_of(kw::FunctionRef<void()> action);

// Of tests/plugins/NAME.cpp.
std::string plugin_path(std::string_view name);
// Loads the default plugins, and returns the CPU's.
kw::Plugin load_cpu();

// Those with arithmetic, and the rest.
std::vector<DType> all_dtypes();
std::vector<DType> storage_dtypes();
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
