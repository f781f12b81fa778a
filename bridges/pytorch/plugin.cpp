// The optional plugin "pytorch". Its operators serve <keyway/pytorch.h> and Python's keyway.torch.
#include <keyway/container_traits.h>
#include <keyway/effects.h>
#include <keyway/plugin.h>
#include <keyway/shape_rule.h>
#include <keyway/shapes.h>

#include <map>
#include <mutex>

#include "kernels.h"
#include "signature.h"

namespace keyway::pytorch {
namespace {

using detail::BridgedOp;

// A compiled model may call these beside an exposed operator: see python/keyway/torch/_compiling.py.
constexpr const char* kHelpers[] = {"pytorch::check_shape", "pytorch::ordered_copy"};

void check_shape(const Tensor& result, ListRef<int64_t> guess, std::string_view op) {
  if (result.sizes() == guess) return;
  fail(ErrorCode::ShapeMismatch, op, " gave the shape ", result.sizes(),
       ", but was compiled as an elementwise operator, for ", guess,
       ".\nGive it a shape rule, or expose it with symbolic=False.");
}

// PyTorch undoes a library's registrations when it is deleted.
using OwnedLibrary =
    std::unique_ptr<TorchLibrary, decltype([](TorchLibrary* library) { abi().delete_library.succeeds(library); })>;

// What has been registered for one of PyTorch's operators. It lasts for the process, unless it is replaced.
struct Registered {
  std::string schema;
  OwnedLibrary definition;  // null if Python has defined the operator
  OwnedLibrary kernel;
};

std::recursive_mutex mutex;

Registered& registered_for(const std::string& target) {
  static auto* const kAll = new std::map<std::string, Registered>;
  return (*kAll)[target];
}

std::string namespace_of(const std::string& name) { return name.substr(0, name.find("::")); }

BridgedOp bridged(std::string_view op, int64_t order) { return {find_op(op), static_cast<size_t>(order)}; }

std::tuple<std::string, std::string> signatures(std::string_view op, int64_t order) {
  const Signature signature(bridged(op, order));
  return {signature.text, signature.packed_text};
}

// Makes that order of `op` the kernel of PyTorch's operator `target`, which must have the signature for it.
void implement(const std::string& target, std::string_view op, int64_t order) {
  const StableKernel kernel = kernel_for(target, bridged(op, order));
  const std::lock_guard lock(mutex);
  Registered& registered = registered_for(target);
  if (registered.kernel) return;
  TorchLibrary* library = nullptr;
  abi().new_kernel_library(namespace_of(target).c_str(), "CompositeExplicitAutograd", "keyway", 0, &library);
  OwnedLibrary owned(library);
  abi().implement(library, target.c_str(), kernel, kTorchVersion);
  registered.kernel = std::move(owned);
}

// Removes what has been registered for `target`, as before it gets another schema.
void withdraw(const std::string& target) {
  const std::lock_guard lock(mutex);
  registered_for(target) = {};
}

void define(const std::string& name, const std::string& schema) {
  Registered& registered = registered_for(name);
  if (registered.schema == schema) return;
  registered = {};
  TorchLibrary* library = nullptr;
  abi().new_library(namespace_of(name).c_str(), "keyway", 0, &library);
  OwnedLibrary owned(library);
  if (!abi().define.succeeds(library, schema.c_str()))
    fail(ErrorCode::Registration, "PyTorch already has an operator ", name, ", or cannot read its schema: ", schema);
  registered = {.schema = schema, .definition = std::move(owned), .kernel = {}};
}

void expose(std::string_view name) {
  abi();
  std::map<std::string, std::string> schemas;
  for (const OperatorHandle& op : find_overloads(name)) {
    const Signature signature({op, 0});
    if (!signature.packed_text.empty()) {
      fail(ErrorCode::Registration, op.name(), " can be exposed only from Python: PyTorch's stable C ABI cannot carry ",
           "a Scalar or a complex number. Name another overload, or take an int or a float.");
    }
    schemas[op.name()] = op.name() + signature.text;
  }
  const std::lock_guard lock(mutex);
  for (const char* helper : kHelpers) {
    // Python has defined a helper that has only a kernel here.
    if (!registered_for(helper).kernel) schemas[helper] = helper + Signature({find_op(helper), 0}).text;
  }
  for (const auto& [op, schema] : schemas) {
    define(op, schema);
    implement(op, op, 0);
  }
}

}  // namespace
}  // namespace keyway::pytorch

KEYWAY_PLUGIN(pytorch, lib) {
  using namespace keyway::pytorch;
  lib.def<expose>("pytorch::expose(str op) -> ()");
  lib.def<signatures>("pytorch::signatures(str op, int order) -> (str, str)");
  lib.def<implement>("pytorch::implement(str target, str op, int order) -> ()");
  lib.def<withdraw>("pytorch::withdraw(str target) -> ()");
  lib.def<check_shape>("pytorch::check_shape(Tensor result, int[] guess, str op) -> ()");
  lib.def("pytorch::ordered_copy(Tensor x) -> Tensor", [](const keyway::Tensor& x) { return keyway::clone(x); });
  keyway::def_shapes(lib, "pytorch::ordered_copy", "x[...] -> x[...]");
  keyway::def_impure(lib, "pytorch::ordered_copy");
}
