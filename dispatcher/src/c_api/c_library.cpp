// The C interface's registration.
#include <algorithm>
#include <array>
#include <mutex>

#include "c_api/c_errors.h"
#include "plugin/sized_struct.h"

using namespace keyway;
using detail::caught;
using detail::given;
using detail::library_of;
using detail::line_of;
using detail::text_of;
using detail::throw_if;
using detail::to_c;

namespace {

template <class T>
T whole(const T* loaded, const char* what) {
  const std::optional<T> copy = detail::read_sized(given(loaded, what));
  if (!copy)
    fail(ErrorCode::InvalidArgument, "The size field of ", what, " is ", loaded->size, ", not ", sizeof(T), ".");
  return *copy;
}

class CKernel {
 public:
  explicit CKernel(const KwKernel& kernel) : run_(kernel.run), context_(kernel.context), destroy_(kernel.destroy) {}
  CKernel(CKernel&& other) noexcept
      : run_(other.run_), context_(other.context_), destroy_(std::exchange(other.destroy_, nullptr)) {}
  ~CKernel() {
    if (destroy_ != nullptr) destroy_(context_);
  }

  void operator()(const OperatorHandle& op, TensorTypeSet below, Args args, Results results) const {
    const KwCall call{.op = reinterpret_cast<const KwOperator*>(&op.table()),
                      .args = reinterpret_cast<const KwValue*>(args.data()),
                      .arg_count = args.size(),
                      .results = reinterpret_cast<KwValue*>(results.data()),
                      .result_count = results.size(),
                      .below = below.bits()};
    throw_if(run_(context_, &call));
  }

 private:
  KwError* (*run_)(void*, const KwCall*);
  void* context_;
  void (*destroy_)(void*);
};

// DeviceFunctions carry no context, so each C backend gets a slot, for good, and the functions that read that slot.
constinit std::array<KwBackend, kMaxTypeIds> slots{};

template <size_t Slot>
constexpr DeviceFunctions kForwarders = {
    .allocate = [](size_t bytes, Device device) -> Memory {
      void* data = nullptr;
      throw_if(slots[Slot].allocate(bytes, to_c(device), &data));
      return {.data = data, .release = slots[Slot].release, .context = data};
    },
    .copy = [](void* to, Device to_device, const void* from, Device from_device,
               size_t bytes) { throw_if(slots[Slot].copy(to, to_c(to_device), from, to_c(from_device), bytes)); },
    .current_device =
        [] {
          int32_t index = 0;
          throw_if(slots[Slot].current_device(&index));
          return index;
        },
    .set_device = [](int index) { throw_if(slots[Slot].set_device(index)); }};

size_t slot_for(const KwBackend& backend) {
  static constinit std::mutex mutex;
  const std::lock_guard lock(mutex);
  const auto functions = [](const KwBackend& b) {
    return std::tie(b.allocate, b.release, b.copy, b.current_device, b.set_device);
  };
  auto* const slot = std::ranges::find_if(
      slots, [&](const KwBackend& each) { return each.size == 0 || functions(each) == functions(backend); });
  if (slot == slots.end())
    fail(ErrorCode::Limit, "Too many backends in C were loaded: the limit is ", slots.size(), " different builds.");
  if (slot->size == 0) *slot = backend;
  return static_cast<size_t>(slot - slots.begin());
}

DeviceFunctions functions_for(const KwBackend& backend) {
  static constexpr auto kAll = []<size_t... I>(std::index_sequence<I...>) {
    return std::array{kForwarders<I>...};
  }(std::make_index_sequence<kMaxTypeIds>{});
  DeviceFunctions functions = kAll[slot_for(backend)];
  if (backend.allocate == nullptr) functions.allocate = nullptr;
  if (backend.copy == nullptr) functions.copy = nullptr;
  if (backend.current_device == nullptr) functions.current_device = nullptr;
  if (backend.set_device == nullptr) functions.set_device = nullptr;
  return functions;
}

LayerOrder::Names names_of(const char* const* names) {
  LayerOrder::Names all;
  for (; names != nullptr && *names != nullptr; ++names) all.emplace_back(*names);
  return all;
}

}  // namespace

KwError* keyway_define(KwLibrary* library, const char* schema, int32_t mixed_devices, const char* file, int32_t line) {
  return caught([&] {
    library_of(library).def(text_of(schema, "the schema"), {.mixed_devices = mixed_devices != 0}, line_of(file, line));
  });
}

KwError* keyway_add_kernel(KwLibrary* library, const KwKernel* kernel, const char* file, int32_t line) {
  return caught([&] {
    const KwKernel asked = whole(kernel, "the kernel");
    CKernel held(asked);
    if (asked.run == nullptr) fail(ErrorCode::InvalidArgument, "A kernel cannot be a null pointer.");
    const KernelOptions options{.rank = detail::checked_integer<int>(asked.rank)};
    const auto op = asked.op != nullptr ? std::optional<std::string_view>(asked.op) : std::nullopt;
    const KernelKey key = op && asked.id == KEYWAY_COMPOSITE ? kComposite : detail::id_of(asked.id);
    Library& to = library_of(library);
    detail::add_wrapper(to, op, key, detail::make_boxed_kernel(std::move(held)), options, line_of(file, line));
  });
}

KwError* keyway_add_layer(KwLibrary* library, const char* name, const char* const* above, const char* const* below,
                          int32_t* id, const char* file, int32_t line) {
  return caught([&] {
    int32_t& to = given(id, "the output");
    const LayerOrder order{.above = names_of(above), .below = names_of(below)};
    to = static_cast<int32_t>(library_of(library).layer(text_of(name, "the name"), order, line_of(file, line)).index());
  });
}

KwError* keyway_add_backend(KwLibrary* library, const KwBackend* backend, int32_t* id, const char* file, int32_t line) {
  return caught([&] {
    int32_t& to = given(id, "the output");
    const KwBackend asked = whole(backend, "the backend");
    const std::string_view name = text_of(asked.name, "the name");
    to = static_cast<int32_t>(library_of(library).backend(name, functions_for(asked), line_of(file, line)).index());
  });
}
