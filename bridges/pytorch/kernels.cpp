#include "kernels.h"

#include <absl/cleanup/cleanup.h>
#include <absl/container/inlined_vector.h>
#include <keyway/shape_rule.h>
#include <keyway/streams.h>

#include <atomic>
#include <forward_list>
#include <map>
#include <mutex>

#include "signature.h"
#include "stable_values.h"
#include "tensors.h"

namespace keyway::pytorch {
namespace {

using Values = absl::InlinedVector<IValue, 8>;

// Makes PyTorch's current stream Keyway's too, on each GPU that the arguments are on or name.
std::forward_list<StreamGuard> follow_streams(Args args) {
  std::forward_list<StreamGuard> guards;
  const auto follow = [&](const IValue& leaf) {
    if (leaf.is_tensor() && !leaf.to<Tensor>().defined()) return leaf;  // which the call refuses
    const Device device = leaf.is_tensor() ? leaf.to<Tensor>().device() : leaf.to<Device>();
    if (device.is_cpu() || device.is_meta()) return leaf;
    const Device numbered = current_stream(device).device();
    void* stream = current_cuda_stream(numbered.index());
    guards.emplace_front(stream != nullptr ? Stream::wrap(numbered, stream) : Stream::default_on(numbered));
    return leaf;
  };
  for (const IValue& value : args) {
    if (!(value.type_set() - kCPU).empty()) detail::map_placed(value, follow);
  }
  return guards;
}

class Kernel {
 public:
  explicit Kernel(const detail::BridgedOp& op) : op_(op), argument_types_(Signature(op).arguments) {
    for (const Type& type : argument_types_) is_written_.push_back(op.order() == 0 && type.writes());
  }

  void run(Word* stack) const {
    const Schema& schema = op_.schema();
    const Values args = take_arguments(stack);
    const std::forward_list<StreamGuard> streams = follow_streams(args);
    const detail::FrameworkGuard lending(&lending_framework());
    // A kernel that is written in Python may use PyTorch itself.
    const absl::Cleanup restore = [was_enabled = abi().is_grad_enabled()] { abi().set_grad_enabled(was_enabled); };
    abi().set_grad_enabled(false);

    Values results(schema.results.size());
    op_.call(args, results);
    for (size_t i = 0; i < results.size(); ++i) {
      const Type& type = schema.results[i].type;
      IValue result = std::move(results[i]);
      const bool must_be_contiguous = promises_contiguous(result);
      if (!type.writes()) *stack++ = to_word(type, std::move(result), must_be_contiguous);
    }
    for (const IValue& value : args) {
      for_each_tensor(value, [](const Tensor& tensor) {
        if (tensor.use_count() > 1 || tensor.storage()->use_count() > 1) hold_memory(tensor);
      });
    }
  }

 private:
  Values take_arguments(const Word* stack) const {
    WordReader reader;
    Values args;
    for (size_t i = 0; i < argument_types_.size(); ++i) {
      const Argument& declared = op_.schema().arguments[i];
      args.push_back(reader.take(argument_types_[i], stack[i], is_written_[i]));
      if (args[i].is_none() && declared.default_value && !declared.type.accepts(args[i]))
        args[i] = *declared.default_value;
    }
    try {
      reader.finish();
    } catch (UnnamedError& error) {
      error.name(op_.op().name());
      throw;
    }
    return args;
  }

  // A compiler takes a shape rule's word that its results are contiguous.
  bool promises_contiguous(const IValue& result) const {
    return result.is_tensor() && !result.to<Tensor>().is_contiguous() && shape_rule_of(op_.op());
  }

  detail::BridgedOp op_;
  std::vector<Type> argument_types_;
  std::vector<bool> is_written_;
};

// PyTorch passes a kernel nothing that says which operator it serves, so each needs a function of its own.
constexpr size_t kMaxKernels = 4096;
constinit std::atomic<const Kernel*> kernels[kMaxKernels]{};

[[gnu::noinline]] void run_kernel(Word* stack, size_t index) {
  try {
    kernels[index].load(std::memory_order_acquire)->run(stack);
  } catch (...) {
    if (detail::kernel_failure != nullptr) *detail::kernel_failure = std::current_exception();
    throw;
  }
}

template <size_t Index>
void trampoline(Word* stack, uint64_t /*argument_count*/, uint64_t /*result_count*/) {
  run_kernel(stack, Index);
}

constexpr auto kTrampolines = []<size_t... Index>(std::index_sequence<Index...>) {
  return std::array<StableKernel, kMaxKernels>{trampoline<Index>...};
}(std::make_index_sequence<kMaxKernels>());

}  // namespace

StableKernel kernel_for(const std::string& target, const detail::BridgedOp& op) {
  struct Table {
    std::mutex mutex;
    std::map<std::string, size_t> indices;
    std::forward_list<Kernel> all;  // one that has been replaced may still be running
  };
  static auto* const kTable = new Table;
  const std::lock_guard lock(kTable->mutex);
  if (kTable->indices.size() == kMaxKernels && !kTable->indices.contains(target))
    fail(ErrorCode::Limit, "At most ", kMaxKernels, " overloads and backwards can be exposed to PyTorch.");
  const Kernel& kernel = kTable->all.emplace_front(op);
  const size_t index = kTable->indices.try_emplace(target, kTable->indices.size()).first->second;
  kernels[index].store(&kernel, std::memory_order_release);
  return kTrampolines[index];
}

}  // namespace keyway::pytorch
