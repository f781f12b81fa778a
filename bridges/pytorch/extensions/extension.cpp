#include "extension.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/inlined_vector.h>
#include <keyway/effects.h>

#include <algorithm>

#include "host_abi.h"
#include "stable_values.h"

namespace keyway::pytorch {
namespace {

thread_local constinit Extension* recording = nullptr;

Extension& being_opened() {
  if (recording == nullptr) fail(ErrorCode::Registration, "An extension may register operators only as it is loaded.");
  return *recording;
}

// Of PyTorch's tags, only this one says something that Keyway keeps.
constexpr int32_t kRandomTag = 1;

std::string qualified(const TorchLibrary& library, std::string_view text) {
  const bool has_namespace = text.substr(0, text.find('(')).find("::") != std::string_view::npos;
  return has_namespace ? std::string(text)
                       : concat(library.name_space, "::", text.substr(text.find_first_not_of(" \n")));
}

// An extension's macros turn the failure of one of the ABI's functions into an exception that may not say why.
[[noreturn]] void fail_in_kernel(const OperatorHandle& op, std::string_view message) {
  if (const std::optional<Error> cause = std::exchange(last_failure(), std::nullopt);
      cause && message.find("API call failed") != std::string_view::npos)
    fail(cause->code(), op.name(), ": ", cause->what());
  fail(ErrorCode::InvalidArgument, op.name(), ": ", message);
}

struct ExtensionKernel {
  void operator()(const OperatorHandle& op, TensorTypeSet /*below*/, Args args, Results results) const {
    const Schema& schema = op.schema();
    check_carried(schema);
    absl::InlinedVector<Word, 16> stack(std::max(args.size(), results.size()));
    size_t made = 0;
    absl::Cleanup undo = [&] {
      for (size_t i = 0; i < made; ++i) WordReader().take(schema.arguments[i].type, stack[i], false);
    };
    for (; made < args.size(); ++made)
      stack[made] = to_word(schema.arguments[made].type, detail::Boxes::borrow(args[made]), false);
    std::move(undo).Cancel();
    try {
      function(stack.data(), args.size(), results.size());
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      fail_in_kernel(op, error.what());
    }
    WordReader reader;
    for (size_t i = 0; i < results.size(); ++i) results[i] = reader.take(schema.results[i].type, stack[i], false);
    reader.finish();
  }

  StableKernel function;
};

// A kernel for one of these keys serves every device in PyTorch. It may read memory, so it cannot be a composite kernel
// in Keyway. Returns its rank, which is below that of a device's own, or 0 for any other key.
int shared_rank(std::string_view key) {
  constexpr std::string_view kKeys[] = {"CompositeExplicitAutogradNonFunctional", "CompositeExplicitAutograd",
                                        "CompositeImplicitAutograd", "BackendSelect"};
  const auto index = std::ranges::find(kKeys, key) - std::begin(kKeys);
  return index != std::ssize(kKeys) ? static_cast<int>(-1 - index) : 0;
}

// keyway.torch defines an extension's operator if it meets PyTorch's own copy of it first.
bool is_defined(const Schema& schema) try {
  return concat(find_op(schema.full_name()).schema()) == concat(schema);
} catch (const Error&) {
  return false;
}

}  // namespace

void Extension::record(FunctionRef<void()> open) {
  const absl::Cleanup restore = [outer = std::exchange(recording, this)] { recording = outer; };
  open();
}

void Extension::register_with(Library& library) const {
  const auto line_of = [](const TorchLibrary& from) {
    return SourceLine{.file = from.file.c_str(), .line = from.line};
  };
  for (const auto& [from, schema, is_random] : definitions) {
    const Schema parsed = library.parse(schema);
    const std::string name = parsed.full_name();
    if (is_defined(parsed)) continue;
    const bool is_shared = std::ranges::any_of(
        kernels, [&](const Kernel& each) { return each.op == name && shared_rank(each.library.key) != 0; });
    library.def(schema, OperatorOptions{.mixed_devices = is_shared}, line_of(from));
    if (is_random) def_impure(library, name, line_of(from));
  }
  // Keyway has no counterpart of PyTorch's other keys, such as Autocast, so their kernels are left out.
  for (const auto& [from, op, function] : kernels) {
    const int rank = shared_rank(from.key);
    const auto add = [&](TensorTypeId id) {
      library.impl_boxed(op, id, ExtensionKernel{function}, {.rank = rank}, line_of(from));
    };
    if (rank != 0 || from.key == "CPU") add(kCPU);
    if (rank != 0 || from.key == "CUDA") add(library.foreign_backend("CUDA", true));
    if (from.key == "Meta") add(kMeta);
  }
}

void add_library_functions(HostFunctions& functions) {
  for (const char* name : {"aoti_torch_library_init_def", "aoti_torch_library_init_fragment"}) {
    functions.add(name, [](const char* name_space, const char* file, uint32_t line) {
      return new TorchLibrary{name_space, "", file, static_cast<int>(line)};
    });
  }
  functions.add("aoti_torch_library_init_impl",
                [](const char* name_space, const char* key, const char* file, uint32_t line) {
                  return new TorchLibrary{name_space, key, file, static_cast<int>(line)};
                });
  functions.add("aoti_torch_delete_library_object", [](TorchLibrary* library) { delete library; });
  functions.add("torch_library_set_python_module",
                [](TorchLibrary* /*library*/, const char* /*module*/, const char* /*context*/) {});

  functions.add("aoti_torch_library_def", [](TorchLibrary* library, const char* schema) {
    being_opened().definitions.push_back({*library, qualified(*library, schema), false});
  });
  functions.add("torch_library_def_with_tags",
                [](TorchLibrary* library, const char* schema, const int32_t* tags, int32_t count) {
                  being_opened().definitions.push_back(
                      {*library, qualified(*library, schema), std::count(tags, tags + count, kRandomTag) != 0});
                });
  functions.add_plain("torch_tag_nondeterministic_seeded", +[] { return kRandomTag; });
  for (const char* tag :
       {"core", "cudagraph_unsafe", "data_dependent_output", "dynamic_output_shape", "flexible_layout", "generated",
        "inplace_view", "maybe_aliasing_or_mutating", "needs_contiguous_strides", "needs_exact_strides",
        "needs_fixed_stride_order", "nondeterministic_bitwise", "out_variant", "pointwise", "pt2_compliant_tag",
        "reduction", "view_copy"})
    functions.add_plain(concat("torch_tag_", tag), +[] { return 0; });

  // The later forms of this function have more arguments, for versions that make no difference here.
  for (const char* name : {"aoti_torch_library_impl", "torch_library_impl", "torch_library_impl_v2"}) {
    functions.add(name, [](TorchLibrary* library, const char* op, StableKernel function) {
      // A kernel that comes with its definition has no key, and in PyTorch is then an implicit composite.
      Extension::Kernel kernel{*library, qualified(*library, op), function};
      if (kernel.library.key.empty()) kernel.library.key = "CompositeImplicitAutograd";
      being_opened().kernels.push_back(std::move(kernel));
    });
  }
}

}  // namespace keyway::pytorch
