#include <keyway/cpu_fallback.h>
#include <keyway/detail/fork.h>
#include <keyway/explain.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>

#include "round_trip.h"

namespace keyway {
namespace {

constinit std::mutex mutex;  // for every Ledger
[[maybe_unused]] const bool kForkSafe = detail::hold_across_fork<mutex>();

// One backend's policies, and the warnings that they have given.
struct Ledger {
  std::map<std::string, FallbackPolicy, std::less<>> policies;  // "" is all operators
  std::set<std::string> warned;
  // These two may be read with no lock.
  std::atomic<bool> has_policies{false};
  std::atomic<FallbackPolicy> registered{FallbackPolicy::Allow};  // by the latest register_cpu_fallback
};

Ledger& ledger_of(TensorTypeId backend) {
  static auto* const kLedgers = new std::array<Ledger, kMaxTypeIds>;
  return (*kLedgers)[backend.index()];
}

// `op` is a full name. With `has_declined`, the backend has a kernel for it that did not take the call.
void apply_policy(const std::string& op, TensorTypeId backend, FallbackPolicy policy, bool has_declined) {
  Ledger& ledger = ledger_of(backend);
  if (policy == FallbackPolicy::Allow && !ledger.has_policies) return;
  const std::lock_guard lock(mutex);
  const std::string without_overload = op.substr(0, op.find('.'));
  for (const std::string& name : {std::string(), without_overload, op == without_overload ? op + ".default" : op}) {
    if (const auto found = ledger.policies.find(name); found != ledger.policies.end()) policy = found->second;
  }
  const auto cause = [&] {
    return has_declined ? concat(op, " has a kernel for ", backend, ", but that declined the call")
                        : concat(op, " has no kernel for ", backend);
  };
  const char* advice = has_declined ? "explain says why. Widen the kernel" : "Register a kernel";
  if (policy == FallbackPolicy::Deny) {
    fail(ErrorCode::NoKernel, cause(), ", and falling back to the CPU is denied.\n", advice,
         ", or allow it with set_fallback_policy.");
  }
  if (policy == FallbackPolicy::WarnOnce && ledger.warned.insert(op).second)
    std::fputs(concat("keyway: warning: ", cause(), ", so it runs on the CPU.\n").c_str(), stderr);
}

// One of the fallbacks that this thread is inside.
class Frame {
 public:
  Frame(const OperatorHandle& op, TensorTypeId backend) : op_(op), backend_(backend) {
    for (const Frame* frame = outer_; frame != nullptr; frame = frame->outer_) {
      if (frame->op_ != op || frame->backend_ != backend) continue;
      fail(ErrorCode::NoKernel, op.name(), " recurses: while it was falling back from ", backend,
           " to the CPU, it was called on ", backend, " again.\nRegister a ", backend, " kernel for it.");
    }
    innermost = this;
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { innermost = outer_; }

 private:
  static inline thread_local constinit const Frame* innermost = nullptr;

  OperatorHandle op_;
  TensorTypeId backend_;
  const Frame* outer_ = innermost;
};

struct CpuFallback {
  void operator()(const OperatorHandle& op, TensorTypeSet /*below*/, Args args, Results results) const {
    const Frame frame(op, backend);
    if (op.coverage(kCPU) == Coverage::Nothing) {
      fail(ErrorCode::NoKernel, op.name(), " has no kernel for ", backend, ", and none for the CPU to fall back to.");
    }
    apply_policy(op.name(), backend, policy, op.coverage(backend) != Coverage::Fallback);
    detail::count_call(backend, detail::run_on_cpu(op, backend, args, results));
  }

  TensorTypeId backend;
  FallbackPolicy policy;
};

}  // namespace

bool detail::has_kernel_for(const OperatorHandle& op, TensorTypeId backend, std::optional<Args> args) {
  static const BoxedFunction kFallback = [] {
    const KernelFunctions functions = make_boxed_kernel(CpuFallback{});
    functions.destroy(functions.context);
    return functions.boxed;
  }();
  const BoxedFunction chosen = chosen_function(op, backend, args);
  return chosen != nullptr && chosen != kFallback;
}

void detail::apply_fallback_policy(const std::string& op, TensorTypeId backend, bool has_declined) {
  apply_policy(op, backend, ledger_of(backend).registered, has_declined);
}

void register_cpu_fallback(Library& library, TensorTypeId backend, FallbackPolicy policy, SourceLine where) {
  if (backend == kCPU || backend == kMeta || backend.is_layer())
    fail(ErrorCode::Registration, "The CPU fallback serves a backend with memory of its own, and ", backend,
         " is not one.");
  library.fallback(backend, CpuFallback{.backend = backend, .policy = policy}, {}, where);
  ledger_of(backend).registered = policy;
}

void set_fallback_policy(TensorTypeId backend, FallbackPolicy policy, std::string_view op) {
  // A misspelled name would otherwise do nothing. PyTorch's operators are defined only as a model is compiled.
  if (!op.empty() && !op.starts_with("aten::")) find_overloads(op);
  Ledger& ledger = ledger_of(backend);
  const std::lock_guard lock(mutex);
  ledger.policies[std::string(op)] = policy;
  ledger.has_policies = true;
}

void reset_fallback(TensorTypeId backend) {
  detail::reset_counts(backend);
  Ledger& ledger = ledger_of(backend);
  const std::lock_guard lock(mutex);
  ledger.policies.clear();
  ledger.has_policies = false;
  ledger.warned.clear();
}

}  // namespace keyway
