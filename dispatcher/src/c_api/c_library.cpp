// The C interface's registration of operators, kernels and layers.
#include "c_api/c_errors.h"

using namespace keyway;
using detail::caught;
using detail::given;
using detail::library_of;
using detail::line_of;
using detail::text_of;
using detail::throw_if;
using detail::whole;

namespace {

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
  return keyway_add_conditional_kernel(library, kernel, nullptr, file, line);
}

KwError* keyway_add_conditional_kernel(KwLibrary* library, const KwKernel* kernel,
                                       int32_t (*when)(const KwValue* args, size_t count), const char* file,
                                       int32_t line) {
  return caught([&] {
    const KwKernel asked = whole(kernel, "the kernel");
    CKernel held(asked);
    if (asked.run == nullptr) fail(ErrorCode::InvalidArgument, "A kernel cannot be a null pointer.");
    const KernelOptions options{.rank = detail::checked_integer<int>(asked.rank)};
    const auto op = asked.op != nullptr ? std::optional<std::string_view>(asked.op) : std::nullopt;
    const KernelKey key = op && asked.id == KEYWAY_COMPOSITE ? kComposite : detail::id_of(asked.id);
    Library& to = library_of(library);
    detail::KernelFunctions functions = detail::make_boxed_kernel(std::move(held));
    functions.when_in_c = when;
    detail::add_wrapper(to, op, key, functions, options, line_of(file, line));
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
