// Library, through which everything is registered.
#pragma once

#include <keyway/kernel.h>
#include <keyway/schema.h>
#include <keyway/storage.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace keyway {

class Library;
struct DeviceRuntime;

// Where a registration was written. Leave it to its default.
struct SourceLine {
  static constexpr SourceLine here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {.file = file, .line = line};
  }
  const char* file;
  int line;
};

struct OperatorOptions {
  bool mixed_devices = false;  // lets the arguments be on different devices
};

struct KernelOptions {
  int rank = 0;  // of several kernels for one operator and id, the highest rank runs; equal ranks are an error
  // If given, the kernel runs only where this returns true for the call's arguments. Otherwise the next one does.
  bool (*when)(Args args) = nullptr;
};

// The layers, by name, that a new one is above (runs before) and below. They need not exist yet.
struct LayerOrder {
  struct Names : std::vector<std::string> {
    using std::vector<std::string>::vector;
    Names(const char* name) : std::vector<std::string>{name} {}
  };
  Names above{};
  Names below{};
};

// What a kernel is registered for: an id, or kComposite.
class KernelKey {
 public:
  constexpr KernelKey(TensorTypeId id) : index_(id.index()) {}
  static constexpr KernelKey composite() { return KernelKey(kMaxTypeIds); }
  constexpr size_t index() const { return index_; }

 private:
  constexpr explicit KernelKey(size_t index) : index_(index) {}
  size_t index_;
};

// A kernel written in terms of other operators. It serves every backend that has no kernel of its own.
inline constexpr KernelKey kComposite = KernelKey::composite();

namespace detail {
struct LibraryState;
// For a kernel that Keyway wraps around a plugin's own function, and that is therefore as old as the plugin. With no
// `op` it is a fallback. It takes over the kernel's state, even if it throws.
KEYWAY_API void add_wrapper(Library& library, std::optional<std::string_view> op, KernelKey key, KernelFunctions kernel,
                            KernelOptions options, SourceLine where);
}  // namespace detail

// Owns registrations, and removes them when it is destroyed. Each call takes effect at once, or throws and changes
// nothing; in a plugin's entry point they take effect together when it returns.
// One thread at a time may use a Library, while any others call operators or use other libraries.
class KEYWAY_API Library {
 public:
  // The name appears in error messages.
  explicit Library(std::string_view name);
  explicit Library(std::unique_ptr<detail::LibraryState> state);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  void def(std::string_view schema, OperatorOptions options = {}, SourceLine where = SourceLine::here()) {
    define(schema, detail::KernelFunctions(), options, where);
  }
  // Defines an operator and its composite kernel. Given only "ns::name", it infers the schema.
  template <auto Function>
  void def(std::string_view schema, OperatorOptions options = {}, SourceLine where = SourceLine::here()) {
    def(schema, detail::Constant<Function>{}, options, where);
  }
  template <class F>
    requires(!std::same_as<F, OperatorOptions>)
  void def(std::string_view schema, F kernel, OperatorOptions options = {}, SourceLine where = SourceLine::here()) {
    define(schema, detail::make_kernel(std::move(kernel)), options, where);
  }

  // A kernel takes the schema's arguments, after a TensorTypeSet if it wants to redispatch. It may be called on
  // several threads at once. Its state is destroyed once it has been removed and the last call has left it.
  template <auto Function>
  void impl(std::string_view op, KernelKey key, KernelOptions options = {}, SourceLine where = SourceLine::here()) {
    impl(op, key, detail::Constant<Function>{}, options, where);
  }
  template <class F>
  void impl(std::string_view op, KernelKey key, F kernel, KernelOptions options = {},
            SourceLine where = SourceLine::here()) {
    add_kernel(op, key, detail::make_kernel(std::move(kernel)), options, where);
  }
  template <BoxedKernel F>
  void impl_boxed(std::string_view op, KernelKey key, F kernel, KernelOptions options = {},
                  SourceLine where = SourceLine::here()) {
    add_kernel(op, key, detail::make_boxed_kernel(std::move(kernel)), options, where);
  }
  // Makes one operator skip a layer, despite the layer's fallback.
  void fallthrough(std::string_view op, TensorTypeId layer, KernelOptions options = {},
                   SourceLine where = SourceLine::here()) {
    add_kernel(op, layer, detail::KernelFunctions(), options, where);
  }
  // Serves every operator, present or future, that has nothing else for `id`.
  template <BoxedKernel F>
  void fallback(TensorTypeId id, F kernel, KernelOptions options = {}, SourceLine where = SourceLine::here()) {
    add_fallback(id, detail::make_boxed_kernel(std::move(kernel)), options, where);
  }

  // The same name always gives the same id, and every declaration of it must agree.
  TensorTypeId layer(std::string_view name, const LayerOrder& order = {}, SourceLine where = SourceLine::here());
  // A dense backend, and with it a device of the same name.
  TensorTypeId backend(std::string_view name, const DeviceFunctions& functions, SourceLine where = SourceLine::here());
  // The same from a DeviceRuntime, which must be named: `backend("chip", DeviceRuntime{...})`. Bare braces mean
  // DeviceFunctions. It takes over the runtime's context, even if it throws.
  template <std::same_as<DeviceRuntime> Runtime>
  TensorTypeId backend(std::string_view name, const Runtime& runtime, SourceLine where = SourceLine::here()) {
    return add_runtime(name, runtime, where);
  }
  // The id of a dense backend that another library provides, whether or not that has been loaded yet.
  TensorTypeId foreign_backend(std::string_view name, bool several_devices, SourceLine where = SourceLine::here());
  // Another layout on a dense backend's device.
  TensorTypeId backend(std::string_view name, TensorTypeId device_type, Layout layout,
                       SourceLine where = SourceLine::here());

  // Lets later schemas, in any library, use `name` as a type.
  void opaque(std::string_view name, SourceLine where = SourceLine::here());
  template <class T>
  void opaque(SourceLine where = SourceLine::here()) {
    opaque(kOpaqueName<T>, where);
  }

  // What `steps` registers takes effect together when it returns, or not at all.
  void together(FunctionRef<void()> steps);

  // parse_schema, with the opaque types that def would allow.
  Schema parse(std::string_view schema) const;

  // For what the registry does not hold: `activate` runs when registrations take effect, `deactivate` when they go.
  void hook(void (*activate)() noexcept, void (*deactivate)() noexcept, SourceLine where = SourceLine::here());

 private:
  friend void detail::add_wrapper(Library& library, std::optional<std::string_view> op, KernelKey key,
                                  detail::KernelFunctions kernel, KernelOptions options, SourceLine where);

  TensorTypeId add_runtime(std::string_view name, const DeviceRuntime& runtime, SourceLine where);
  // These take over the kernel's state, even if they throw.
  void define(std::string_view schema, const detail::KernelFunctions& composite, OperatorOptions options,
              SourceLine where);
  void add_kernel(std::string_view op, KernelKey key, const detail::KernelFunctions& kernel, KernelOptions options,
                  SourceLine where);
  void add_fallback(TensorTypeId id, const detail::KernelFunctions& kernel, KernelOptions options, SourceLine where);
  // The same, as ABI 1 plugins call them.
  void define(std::string_view schema, const detail::Kernel& composite, OperatorOptions options, SourceLine where);
  void add_kernel(std::string_view op, KernelKey key, const detail::Kernel& kernel, KernelOptions options,
                  SourceLine where);
  void add_fallback(TensorTypeId id, const detail::Kernel& kernel, KernelOptions options, SourceLine where);

  std::unique_ptr<detail::LibraryState> state_;
};

}  // namespace keyway
