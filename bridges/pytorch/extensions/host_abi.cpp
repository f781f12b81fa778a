// The table of the functions, and those for constants, lists, strings, errors and threads.
#include "host_abi.h"

#include <absl/cleanup/cleanup.h>
#include <keyway/parallel.h>

#include <algorithm>
#include <cstdio>
#include <vector>

namespace keyway::pytorch {

struct TorchList {
  std::vector<Word> words;
};
struct TorchString {
  std::string text;
};

namespace {

struct Constant {
  const char* name;  // without "aoti_torch_" or "torch_"
  int32_t number;
};

// These are PyTorch's own numbers, since an extension may cast one of its enums where it should ask.
constexpr Constant kConstants[] = {
    {"device_type_cpu", 0},
    {"device_type_cuda", 1},
    {"device_type_meta", 9},
    {"device_type_xpu", 12},
    {"device_type_mps", 13},
    {"device_type_mtia", 19},
    {"device_type_privateuse1", 20},
    {"dtype_uint8", 0},
    {"dtype_int8", 1},
    {"dtype_int16", 2},
    {"dtype_int32", 3},
    {"dtype_int64", 4},
    {"dtype_float16", 5},
    {"dtype_float32", 6},
    {"dtype_float64", 7},
    {"dtype_complex32", 8},
    {"dtype_complex64", 9},
    {"dtype_complex128", 10},
    {"dtype_bool", 11},
    {"dtype_bfloat16", 15},
    {"dtype_float8_e5m2", 23},
    {"dtype_float8_e4m3fn", 24},
    {"dtype_float8_e5m2fnuz", 25},
    {"dtype_float8_e4m3fnuz", 26},
    {"dtype_uint16", 27},
    {"dtype_uint32", 28},
    {"dtype_uint64", 29},
    {"dtype_float8_e8m0fnu", 44},
    {"dtype_float4_e2m1fn_x2", 45},
    {"layout_strided", 0},
    {"layout_sparse_coo", 1},
    {"layout_sparse_csr", 2},
    {"layout__mkldnn", 3},
    {"layout_sparse_csc", 4},
    {"layout_sparse_bsr", 5},
    {"layout_sparse_bsc", 6},
    {"layout_jagged", 7},
    {"memory_format_contiguous_format", 0},
    {"memory_format_preserve_format", 1},
    {"memory_format_channels_last", 2},
    {"memory_format_channels_last_3d", 3},
};

template <size_t... Index>
void add_constants(HostFunctions& functions, std::index_sequence<Index...> /*all*/) {
  for (const char* prefix : {"aoti_torch_", "torch_"})
    (functions.add_plain(concat(prefix, kConstants[Index].name), +[] { return kConstants[Index].number; }), ...);
}

void add_containers(HostFunctions& functions) {
  functions.add("torch_new_list_reserve_size", [](size_t size) {
    auto list = std::make_unique<TorchList>();
    list->words.reserve(size);
    return list.release();
  });
  functions.add("torch_list_size", [](TorchList* list) { return list->words.size(); });
  functions.add("torch_list_get_item", [](TorchList* list, size_t index) { return list->words.at(index); });
  functions.add("torch_list_set_item", [](TorchList* list, size_t index, Word item) { list->words.at(index) = item; });
  functions.add("torch_list_push_back", [](TorchList* list, Word item) { list->words.push_back(item); });
  functions.add("torch_delete_list", [](TorchList* list) { delete list; });
  functions.add("torch_new_string_handle", [](const char* data, size_t size) { return new TorchString{{data, size}}; });
  functions.add("torch_string_length", [](TorchString* string) { return string->text.size(); });
  functions.add("torch_string_c_str", [](TorchString* string) { return string->text.c_str(); });
  functions.add("torch_delete_string", [](TorchString* string) { delete string; });
  functions.add("torch_new_stable_ivalue", [] { return new Word(); });
  functions.add("torch_delete_stable_ivalue", [](const Word* word) { delete word; });
  // No size is symbolic here, so the word of a SymInt is always the number itself.
  functions.add("torch_symint_from_int", [](int64_t number) { return number; });
  functions.add("torch_symint_guard_int", [](int64_t word, const char* /*file*/, int64_t /*line*/) { return word; });
  functions.add("torch_symint_maybe_as_int", [](int64_t word, int64_t* number) { return *number = word, true; });
  for (const char* name : {"torch_incref_symint", "torch_decref_symint"}) functions.add(name, [](int64_t /*word*/) {});
}

// Which part of a parallel loop this thread is running, or -1.
thread_local constinit int64_t loop_part = -1;

// An extension may keep a buffer for each thread, so there are no more parts than threads.
void run_in_parts(int64_t begin, int64_t end, int64_t grain, void (*body)(int64_t, int64_t, void*), void* context) {
  if (begin >= end) return;
  if (loop_part >= 0) return body(begin, end, context);
  const int64_t size = std::max({grain, int64_t{1}, ((end - begin - 1) / get_num_threads()) + 1});
  parallel_for(0, ((end - begin - 1) / size) + 1, 1, [&](int64_t first, int64_t last) {
    const absl::Cleanup restore = [outer = loop_part] { loop_part = outer; };
    for (loop_part = first; loop_part < last; ++loop_part) {
      const int64_t start = begin + (loop_part * size);
      body(start, start + std::min(size, end - start), context);
    }
  });
}

void add_state(HostFunctions& functions) {
  functions.add("torch_parallel_for",
                [](int64_t begin, int64_t end, int64_t grain, void (*body)(int64_t, int64_t, void*), void* context) {
                  run_in_parts(begin, end, grain, body, context);
                });
  functions.add("torch_get_num_threads", [] { return static_cast<uint32_t>(get_num_threads()); });
  functions.add("torch_get_thread_idx", [] { return static_cast<uint32_t>(std::max<int64_t>(loop_part, 0)); });
  functions.add_plain("aoti_torch_abi_version", +[] { return (uint64_t{2} << 56U) | (uint64_t{16} << 48U); });
  // A kernel's calls are never recorded for PyTorch's autograd here.
  functions.add_plain("aoti_torch_grad_mode_is_enabled", +[] { return false; });
  functions.add_plain("aoti_torch_grad_mode_set_enabled", +[](bool /*enabled*/) {});
  functions.add_plain("torch_is_warn_always_enabled", +[] { return false; });
  for (const char* name : {"torch_exception_get_what", "torch_exception_get_what_without_backtrace"})
    functions.add_plain(name, +[] { return last_failure() ? last_failure()->what() : ""; });
  functions.add_plain(
      "aoti_torch_warn", +[](const char* /*function*/, const char* file, uint32_t line, const char* text) {
        std::fputs(concat("keyway: warning: ", text, " (", file, ":", line, ")\n").c_str(), stderr);
      });
  functions.add_plain(
      "aoti_torch_check",
      +[](bool holds, const char* /*function*/, const char* /*file*/, uint32_t /*line*/, const char* text) {
        if (!holds) throw std::runtime_error(text);
      });
}

}  // namespace

std::optional<Error>& last_failure() {
  static thread_local std::optional<Error> failure;
  return failure;
}

int32_t note_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    last_failure() = error;
  } catch (const std::exception& error) {
    last_failure().emplace(ErrorCode::InvalidArgument, error.what());
  } catch (...) {
    last_failure().emplace(ErrorCode::BadKernel, "It threw something that is not a std::exception.");
  }
  return 1;
}

void* look_up(const char* name) {
  static const HostFunctions* const kFunctions = [] {
    auto* functions = new HostFunctions;
    add_constants(*functions, std::make_index_sequence<std::size(kConstants)>());
    for (const auto add : {add_containers, add_state, add_tensor_functions, add_stream_functions, add_call_functions,
                           add_library_functions})
      add(*functions);
    return functions;
  }();
  return kFunctions->find(name);
}

}  // namespace keyway::pytorch
