// Random registrations, removals, guards and arguments, against a plain statement of the rules of dispatch.
#include <keyway/explain.h>

#include <algorithm>
#include <random>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

using Maybe = std::vector<std::optional<Tensor>>;

// All take (a, b, int k). A flat one's are Tensors; a deep one's are a Tensor?[] and an Any.
struct Op {
  const char* name;
  const char* arguments;
  bool deep;
  int written = -1;  // the index of the argument
  bool mixed_devices = false;
};
constexpr Op kOps[] = {{"m::flat", "Tensor a, Tensor b", false},
                       {"m::flat_write", "Tensor a, Tensor! b", false, 1},
                       {"m::flat_mixed", "Tensor! a, Tensor b", false, 0, true},
                       {"m::deep", "Tensor?[] a, Any b", true},
                       {"m::deep_write", "Tensor(a!)?[] a, Any b", true, 0},
                       {"m::any_write", "Tensor?[] a, Any(a!) b", true, 1}};

// Conditions take only the first, and a backend's kernel throws for the last.
constexpr int64_t kAccepted = 0;
constexpr int64_t kThrows = 2;

// What a call can be seen to do.
struct Outcome {
  std::vector<std::pair<int, int>> kernels;  // the token of each that ran, and the device that was current for it
  int error = -1;                            // the code
  std::vector<uint64_t> writes;              // how far each tensor's version moved

  bool operator==(const Outcome&) const = default;
};

Outcome observed;
const Op* op_called = nullptr;

// Each kernel notes its token, and passes the call on if it is a layer's.
void note(int token, bool is_layer, int64_t k) {
  observed.kernels.emplace_back(token, hidden::current_index);
  if (!is_layer && k == kThrows) kw::fail(kw::ErrorCode::Backend, "planned");
}

template <class First, class Second>
auto typed_handle() {
  return kw::find_op(op_called->name).typed<int64_t(First, Second, int64_t)>();
}

template <class First, class Second>
int64_t typed_step(int token, bool is_layer, kw::TensorTypeSet below, const First& a, const Second& b, int64_t k) {
  note(token, is_layer, k);
  return is_layer ? typed_handle<First, Second>().redispatch_unboxed(below, a, b, k) : 0;
}

void boxed_step(int token, bool is_layer, const kw::OperatorHandle& op, kw::TensorTypeSet below, kw::Args args,
                kw::Results results) {
  note(token, is_layer, args[2].to<int64_t>());
  is_layer ? op.redispatch_boxed(below, args, results) : void(results[0] = 0);
}

template <int Token, bool IsLayer>
void plain_kernel(const kw::OperatorHandle& op, kw::TensorTypeSet below, kw::Args args, kw::Results results) {
  boxed_step(Token, IsLayer, op, below, args, results);
}

template <int Token, bool IsLayer, class First, class Second>
int64_t typed_kernel(kw::TensorTypeSet below, const First& a, const Second& b, int64_t k) {
  return typed_step(Token, IsLayer, below, a, b, k);
}

struct Registered {
  enum class Kind : uint8_t { Kernel, Fallthrough, Composite, Fallback };
  Kind kind;
  const Op* op;
  kw::TensorTypeId id;
  int rank;
  bool conditional;
  int token;
  std::string owner;  // the name of its library
  std::unique_ptr<kw::Library> library;
};
using Kind = Registered::Kind;

class World {
 public:
  explicit World(unsigned seed) : random_(seed) {
    for (const Op& op : kOps)
      lib_.def(kw::concat(op.name, "(", op.arguments, ", int k) -> int"), {.mixed_devices = op.mixed_devices});
  }

  void change() {
    if (registered_.size() > 8 + pick(64))
      return void(registered_.erase(registered_.begin() + static_cast<int>(pick(registered_.size()))));
    Registered added{.kind = static_cast<Kind>(pick(4)),
                     .op = &kOps[pick(std::size(kOps))],
                     .id = ids_[pick(ids_.size())],
                     .rank = static_cast<int>(pick(3)),
                     .conditional = pick(4) == 0,
                     .token = 10 + serial_,
                     .owner = kw::concat("model", serial_)};
    ++serial_;
    added.library = std::make_unique<kw::Library>(added.owner);
    if (added.kind == Kind::Fallthrough && (added.id.is_backend() || added.conditional)) added.kind = Kind::Kernel;
    const bool clash = std::ranges::any_of(
        registered_, [&](const Registered& other) { return same_list(other, added) && other.rank == added.rank; });
    const auto add = [&] { added.op->deep ? enter<Maybe, IValue>(added) : enter<Tensor, Tensor>(added); };
    if (clash) {
      KEYWAY_REFUSES(add(), Registration, "already");
      return;
    }
    add();
    registered_.push_back(std::move(added));
  }

  // Returns whether the call reached a backend.
  bool check_a_call() {
    const kw::ThreadStateGuard guard(
        {.included = some_ids(pick(8) == 0), .excluded = pick(3) == 0 ? some_ids(pick(4) == 0) : kw::TensorTypeSet()});
    op_called = &kOps[pick(std::size(kOps))];
    const Op& called = *op_called;
    const kw::Device usual = some_device();
    hidden::current_index = static_cast<int>(pick(2));
    tensors_.clear();
    const auto k = static_cast<int64_t>(pick(3));
    argument_ = 0;
    Maybe list(called.deep ? pick(3) : 0);
    for (std::optional<Tensor>& each : list) each = pick(2) == 0 ? std::optional(some_tensor(usual)) : std::nullopt;
    const IValue a = called.deep ? IValue(list) : IValue(some_tensor(usual));
    argument_ = 1;
    const IValue b = called.deep ? some_value(usual, 3) : IValue(some_tensor(usual));

    const kw::OperatorHandle op = kw::find_op(called.name);
    const Path path = predict_path(k);
    const Outcome expected = predict(path, k);
    IValue result[1];
    CAPTURE(called.name, k);
    CHECK(observe([&] { op.call_boxed({a, b, k}, result); }) == expected);
    CHECK(observe([&] { kw::call(called.name, {a, b, k}); }) == expected);
    CHECK(observe([&] {
            called.deep ? typed_handle<Maybe, IValue>().call_unboxed(list, b, k)
                        : typed_handle<Tensor, Tensor>().call_unboxed(a.to<Tensor>(), b.to<Tensor>(), k);
          }) == expected);
    CHECK(observe([&] { op.call_composite({a, b, k}, result); }) == predict(predict_composite(k), k));
    check_explanation(op, {a, b, k}, path);
    return path.backend.has_value();
  }

 private:
  // The kernels that a call reaches, if none throws.
  struct Path {
    std::vector<std::pair<kw::TensorTypeId, const Registered*>> steps;
    std::optional<kw::TensorTypeId> backend;  // of the last step, unless no backend has a kernel
  };
  struct Given {
    Tensor tensor;
    int argument;
  };

  Outcome observe(kw::FunctionRef<void()> call) const {
    const int current = hidden::current_index;
    observed = {};
    for (const Given& each : tensors_) observed.writes.push_back(each.tensor.storage()->version());
    try {
      call();
    } catch (const kw::Error& error) {
      observed.error = static_cast<int>(error.code());
    }
    for (size_t i = 0; i < tensors_.size(); ++i)
      observed.writes[i] = tensors_[i].tensor.storage()->version() - observed.writes[i];
    CHECK(hidden::current_index == current);
    return observed;
  }

  void check_explanation(const kw::OperatorHandle& op, kw::Args args, const Path& path) const {
    if (!devices_agree()) {
      KEYWAY_REFUSES(kw::explain(op, args), DeviceMismatch, "Move them");
      return;
    }
    const kw::Explanation why = kw::explain(op, args);
    CHECK(why.served == path.backend.has_value());
    REQUIRE(why.path.size() == path.steps.size());
    for (size_t i = 0; i < why.path.size(); ++i) {
      const auto [id, kernel] = path.steps[i];
      const char* const kinds[] = {"kernel", "fallthrough", "composite", "fallback"};
      CHECK(kw::concat(why.path[i].id, " ", why.path[i].kind, " ", why.path[i].rank) ==
            kw::concat(id, " ", kinds[static_cast<size_t>(kernel->kind)], " ", kernel->rank));
      CHECK(why.path[i].origin.ends_with(kw::concat("'", kernel->owner, "'")));
    }
  }

  static bool same_list(const Registered& a, const Registered& b) {
    const auto tier = [](Kind kind) { return kind == Kind::Fallthrough ? Kind::Kernel : kind; };
    return tier(a.kind) == tier(b.kind) && (a.kind == Kind::Fallback || a.op == b.op) &&
           (a.kind == Kind::Composite || a.id == b.id);
  }

  // The rules, from here to enter().

  bool devices_agree() const {
    std::optional<kw::Device> device;
    for (const auto& [tensor, argument] : tensors_) {
      if (tensor.device().is_cpu() && tensor.dim() == 0 && argument != op_called->written) continue;
      if (device.value_or(tensor.device()) != tensor.device()) return op_called->mixed_devices;
      device = tensor.device();
    }
    return true;
  }

  kw::TensorTypeSet ids_of_arguments() const {
    kw::TensorTypeSet set;
    for (const Given& each : tensors_) set |= each.tensor.type_set();
    return set.empty() ? kw::kCPU : set;
  }

  const Registered* best_of(Kind kind, kw::TensorTypeId id, int64_t k) const {
    const Registered* best = nullptr;
    for (const Registered& each : registered_) {
      if (same_list(each, {.kind = kind, .op = op_called, .id = id}) && (k == kAccepted || !each.conditional) &&
          (best == nullptr || each.rank > best->rank))
        best = &each;
    }
    return best;
  }

  Path predict_path(int64_t k) const {
    const kw::TensorTypeSet set = (ids_of_arguments() | kw::thread_state().included) - kw::thread_state().excluded;
    Path path;
    for (const kw::TensorTypeId id : ids_) {
      if (!set.has(id)) continue;
      const Registered* best = best_of(Kind::Kernel, id, k);
      if (best == nullptr && id.is_backend()) best = best_of(Kind::Composite, id, k);
      if (best == nullptr) best = best_of(Kind::Fallback, id, k);
      if (best != nullptr && best->kind != Kind::Fallthrough) path.steps.emplace_back(id, best);
      if (id.is_layer()) continue;
      if (best != nullptr) path.backend = id;
      break;
    }
    return path;
  }

  Path predict_composite(int64_t k) const {
    const kw::TensorTypeId backend =
        *std::ranges::find_if(ids_, [&](kw::TensorTypeId id) { return id.is_backend() && ids_of_arguments().has(id); });
    const Registered* best = best_of(Kind::Composite, backend, k);
    return best != nullptr ? Path{{{backend, best}}, backend} : Path();
  }

  int device_for(kw::TensorTypeId id) const {
    for (const Given& each : tensors_) {
      const kw::Device device = each.tensor.device();
      if (device.type() == id && device.index() >= 0) return device.index();
    }
    return hidden::current_index;
  }

  Outcome predict(const Path& path, int64_t k) const {
    Outcome outcome;
    if (!devices_agree()) {
      outcome.error = static_cast<int>(kw::ErrorCode::DeviceMismatch);
    } else {
      for (const auto& [id, kernel] : path.steps) outcome.kernels.emplace_back(kernel->token, device_for(id));
      if (k == kThrows) outcome.error = static_cast<int>(kw::ErrorCode::Backend);
      if (!path.backend) outcome.error = static_cast<int>(kw::ErrorCode::NoKernel);
    }
    for (const Given& each : tensors_)
      outcome.writes.push_back(!outcome.kernels.empty() && each.argument == op_called->written ? 1 : 0);
    return outcome;
  }

  // In one of the four ways to write a kernel. Those with no state have only a few tokens between them.
  template <class First, class Second>
  void enter(Registered& added) {
    const char* op = added.op->name;
    kw::Library& lib = *added.library;
    kw::KernelOptions options{.rank = added.rank};
    if (added.conditional) options.when = [](kw::Args args) { return args[2] == IValue(kAccepted); };
    if (added.kind == Kind::Fallthrough) return lib.fallthrough(op, added.id, options);
    const kw::KernelKey key = added.kind == Kind::Composite ? kw::kComposite : added.id;
    const bool is_layer = added.kind != Kind::Composite && added.id.is_layer();
    const auto add_boxed = [&](auto kernel) {
      added.kind == Kind::Fallback ? lib.fallback(added.id, kernel, options) : lib.impl_boxed(op, key, kernel, options);
    };
    const bool typed = added.kind != Kind::Fallback && pick(2) == 0;
    const auto add_stateless = [&]<int Token, bool IsLayer>() {
      added.token = Token;
      typed ? lib.impl<typed_kernel<Token, IsLayer, First, Second>>(op, key, options)
            : add_boxed(&plain_kernel<Token, IsLayer>);
    };
    const int token = added.token;
    if (const size_t way = pick(3); way == 1) {
      is_layer ? add_stateless.template operator()<1, true>() : add_stateless.template operator()<2, false>();
    } else if (way == 2) {
      is_layer ? add_stateless.template operator()<3, true>() : add_stateless.template operator()<4, false>();
    } else if (typed) {
      lib.impl(
          op, key,
          [=](kw::TensorTypeSet below, const First& a, const Second& b, int64_t k) {
            return typed_step(token, is_layer, below, a, b, k);
          },
          options);
    } else {
      add_boxed([=](const kw::OperatorHandle& handle, kw::TensorTypeSet below, kw::Args args, kw::Results results) {
        boxed_step(token, is_layer, handle, below, args, results);
      });
    }
  }

  size_t pick(size_t count) { return random_() % count; }
  kw::TensorTypeSet some_ids(bool backends_too) {
    kw::TensorTypeSet set;
    for (const kw::TensorTypeId id : ids_)
      set |= (backends_too || id.is_layer()) && pick(4) == 0 ? id : kw::TensorTypeSet();
    return set;
  }
  kw::Device some_device() {
    const kw::TensorTypeId type = ids_[3 + pick(4)];
    return kw::Device(type, type.name() == "many" ? static_cast<int>(pick(2)) : -1);
  }
  Tensor some_tensor(kw::Device usual) {
    const size_t oddity = pick(16);
    const kw::Geometry geometry = oddity < 2 ? kw::Geometry() : kw::Geometry{.sizes = {2}, .strides = {1}};
    const kw::Device device = oddity == 2 || oddity == 3 ? some_device() : usual;
    Tensor tensor = Tensor::allocate(geometry, DType::Int8, oddity == 0 ? kw::Device() : device);
    if (pick(6) == 0) tensor.impl().attach(ids_[pick(3)]);
    tensors_.push_back({tensor, argument_});
    return tensor;
  }
  IValue some_value(kw::Device usual, int depth) {
    switch (pick(depth == 0 ? 2 : 5)) {
      case 0: return some_tensor(usual);
      case 1: return 7;
      case 2: return kw::list({some_value(usual, depth - 1), some_value(usual, depth - 1)});
      case 3: return kw::tuple({"text", some_value(usual, depth - 1)});
      default: return kw::dict({{"key", some_value(usual, depth - 1)}});
    }
  }

  std::mt19937 random_;
  kw::Library lib_{"model"};
  // Highest first: the layers as constrained, then the backends by name with the CPU last.
  std::vector<kw::TensorTypeId> ids_ = {lib_.layer("Z", {.above = "X"}),
                                        lib_.layer("X", {.above = "Y"}),
                                        lib_.layer("Y"),
                                        kw::kMeta,
                                        lib_.backend("many", hidden::kSeveralDevices),
                                        lib_.backend("one", hidden::kOneDevice),
                                        kw::kCPU};
  std::vector<Registered> registered_;
  std::vector<Given> tensors_;  // of the call, in order
  int argument_ = 0;            // the one that is being made
  int serial_ = 0;
};

}  // namespace

TEST_CASE("explain and every way of calling follow the rules") {
  int served = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    World world(seed);
    for (int step = 0; step < 200; ++step) {
      CAPTURE(seed, step);
      world.change();
      for (int call = 0; call < 6; ++call) served += world.check_a_call() ? 1 : 0;
    }
  }
  CHECK(served > 10000);
}
