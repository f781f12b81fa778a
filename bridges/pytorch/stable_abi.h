// The part of PyTorch's stable C ABI that Keyway calls, as of PyTorch 2.10.
#pragma once

#include <keyway/device.h>
#include <keyway/dtype.h>

#include <array>
#include <cstdint>
#include <memory>

namespace keyway::pytorch {

// PyTorch's StableIValue. A number is its own bits. A tensor, list or string is a handle that the word owns. An
// optional is null, or points to a word that was made with `new`.
using Word = uint64_t;
// A kernel takes over the words of its arguments, and leaves those of its results at the start of the stack.
using StableKernel = void (*)(Word* stack, uint64_t argument_count, uint64_t result_count);

struct TorchTensor;
struct TorchList;
struct TorchString;
struct TorchLibrary;

// The version of the ABI that these declarations follow.
inline constexpr uint64_t kTorchVersion = (uint64_t{2} << 56U) | (uint64_t{10} << 48U);

// The address of the ABI's function of that name, or null. Each plugin defines this: one finds PyTorch's functions, and
// the one that loads PyTorch's extensions has its own.
void* look_up(const char* name);
// The same, but it is an error if there is none.
void* find_function(const char* name);
[[noreturn]] void fail_in_torch(const char* name);

// A function of PyTorch's that returns a status. Calling it throws if that says that it failed.
template <class... A>
class Checked {
 public:
  explicit Checked(const char* name)
      : name_(name), function_(reinterpret_cast<int32_t (*)(A...)>(find_function(name))) {}

  void operator()(A... arguments) const {
    if (!succeeds(arguments...)) fail_in_torch(name_);
  }
  bool succeeds(A... arguments) const { return function_(arguments...) == 0; }

 private:
  const char* name_;
  int32_t (*function_)(A...);
};

// A function that reads one thing from a handle.
template <class Handle, class T>
class Getter {
 public:
  explicit Getter(const char* name) : function_(name) {}

  T operator()(Handle* handle) const {
    T value{};
    function_(handle, &value);
    return value;
  }

 private:
  Checked<Handle*, T*> function_;
};

// A function that cannot fail, and so has no status.
template <class Function>
Function* plain(const char* name) {
  return reinterpret_cast<Function*>(find_function(name));
}

struct StableAbi {
  StableAbi();

  // First, since it is the newest, and so its absence shows an old PyTorch.
  Checked<TorchLibrary*, const char*, StableKernel, uint64_t> implement{"torch_library_impl"};
  Checked<TorchLibrary*, const char*> define{"aoti_torch_library_def"};
  Checked<const char*, const char*, uint32_t, TorchLibrary**> new_library{"aoti_torch_library_init_fragment"};
  Checked<const char*, const char*, const char*, uint32_t, TorchLibrary**> new_kernel_library{
      "aoti_torch_library_init_impl"};
  Checked<TorchLibrary*> delete_library{"aoti_torch_delete_library_object"};

  Getter<TorchTensor, bool> is_defined{"aoti_torch_is_defined"};
  Getter<TorchTensor, int32_t> layout{"aoti_torch_get_layout"};
  Getter<TorchTensor, int32_t> dtype{"aoti_torch_get_dtype"};
  Getter<TorchTensor, int32_t> device_type{"aoti_torch_get_device_type"};
  Getter<TorchTensor, int32_t> device_index{"aoti_torch_get_device_index"};
  Getter<TorchTensor, int64_t> dim{"aoti_torch_get_dim"};
  Getter<TorchTensor, int64_t*> sizes{"aoti_torch_get_sizes"};
  Getter<TorchTensor, int64_t*> strides{"aoti_torch_get_strides"};
  Getter<TorchTensor, int64_t> offset{"aoti_torch_get_storage_offset"};
  Getter<TorchTensor, int64_t> storage_bytes{"aoti_torch_get_storage_size"};
  Getter<TorchTensor, void*> data_to_read{"torch_get_const_data_ptr"};
  Getter<TorchTensor, void*> data_to_write{"torch_get_mutable_data_ptr"};
  Getter<TorchTensor, TorchTensor*> new_handle{"aoti_torch_new_tensor_handle"};
  Getter<TorchTensor, TorchTensor*> clone{"aoti_torch_clone"};
  // Takes the number of dimensions, the sizes, the strides, the dtype, the device's type and its index.
  Checked<int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t, TorchTensor**> empty{
      "aoti_torch_empty_strided"};
  // Makes another tensor on the same storage, from an offset in bytes, a dtype, and the dimensions, sizes and strides.
  Checked<TorchTensor*, int64_t, int32_t, int64_t, const int64_t*, const int64_t*, TorchTensor**> reinterpret{
      "aoti_torch__alloc_from_pool"};
  // Makes the second handle refer to the first one's tensor.
  Checked<TorchTensor*, TorchTensor*> assign{"aoti_torch_assign_tensors"};
  Checked<TorchTensor*> delete_tensor{"aoti_torch_delete_tensor_object"};

  Checked<size_t, TorchList**> new_list{"torch_new_list_reserve_size"};
  Getter<TorchList, size_t> list_size{"torch_list_size"};
  Checked<TorchList*, size_t, Word*> list_item{"torch_list_get_item"};
  Checked<TorchList*, Word> append{"torch_list_push_back"};
  Checked<TorchList*> delete_list{"torch_delete_list"};

  Checked<const char*, size_t, TorchString**> new_string{"torch_new_string_handle"};
  Getter<TorchString, size_t> string_length{"torch_string_length"};
  Getter<TorchString, const char*> string_data{"torch_string_c_str"};
  Checked<TorchString*> delete_string{"torch_delete_string"};

  Checked<int64_t, int64_t, int64_t, void (*)(int64_t, int64_t, void*), void*> parallel_for{"torch_parallel_for"};
  Checked<uint32_t*> thread_count{"torch_get_num_threads"};
  bool (*is_grad_enabled)() = plain<bool()>("aoti_torch_grad_mode_is_enabled");
  void (*set_grad_enabled)(bool) = plain<void(bool)>("aoti_torch_grad_mode_set_enabled");

  // PyTorch's numbers for things.
  int32_t strided = plain<int32_t()>("aoti_torch_layout_strided")();
  int32_t sparse = plain<int32_t()>("aoti_torch_layout_sparse_coo")();
  int32_t cpu = plain<int32_t()>("aoti_torch_device_type_cpu")();
  int32_t cuda = plain<int32_t()>("aoti_torch_device_type_cuda")();
  int32_t meta = plain<int32_t()>("aoti_torch_device_type_meta")();
  std::array<int32_t, kAllDTypeCount> dtypes{};  // by DType
};

// It is an error if the process has no PyTorch, or one that is too old.
inline const StableAbi& abi() {
  static const StableAbi kAbi;
  return kAbi;
}

// A device as PyTorch numbers it.
struct TorchDevice {
  int32_t index;
  int32_t type;
};

// These convert between PyTorch's numbers and Keyway's types. What the other side lacks is an error.
DType to_dtype(int32_t number);
inline int32_t number_of(DType dtype) { return abi().dtypes[static_cast<size_t>(dtype)]; }
Layout to_layout(int32_t number);
int32_t number_of(Layout layout);
Device to_device(TorchDevice device);
TorchDevice number_of(Device device);

// The cudaStream_t on which the calling thread's work in PyTorch goes to that GPU.
void* current_cuda_stream(int index);

}  // namespace keyway::pytorch
