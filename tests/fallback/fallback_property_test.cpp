// Random schemas and arguments, on the CPU and through the fallback, must give the same results and the same writes.
#include <keyway/cpu_fallback.h>

#include <random>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

constexpr int64_t kBufferLength = 24;
constexpr size_t kBuffers = 3;

// What each element becomes depends on every read and write before it, so lost aliasing shows.
void mix(const kw::OperatorHandle& op, kw::TensorTypeSet /*below*/, kw::Args args, kw::Results results) {
  int32_t state = 1;
  Tensor first_written;
  for (size_t i = 0; i < args.size(); ++i) {
    kw::for_each_tensor(op.schema().arguments[i].type, args[i], [&](const Tensor& tensor, const kw::Alias& mark) {
      REQUIRE(tensor.device().is_cpu());
      for (int64_t k = 0; k < tensor.numel(); ++k) {
        int32_t& element = tensor.data<int32_t>()[k * tensor.strides()[0]];
        state = ((state * 31) + element) % 10007;
        if (mark.writes) element = state;
      }
      if (mark.writes && !first_written.defined()) first_written = tensor;
    });
  }
  const Tensor fresh = kw::tensor<int32_t>({state, state + 1});
  results[0] = kw::list({fresh, kw::as_strided(fresh, {1}, {1}, 1)});
  results[1] = first_written.defined() ? first_written : kw::tensor<int32_t>({-state});
}

// What a call can be seen to do.
struct Outcome {
  std::vector<Ints> values;  // of the results, then of every buffer
  bool returned_an_argument = false;
  bool operator==(const Outcome&) const = default;
};

// One seed makes the same schema and the same views, whatever devices the buffers are on.
class Trial {
 public:
  Trial(unsigned seed, const std::vector<kw::Device>& devices) : random_(seed) {
    for (size_t i = 0; i < kBuffers; ++i) {
      const Tensor values = kw::add(counting({kBufferLength}, DType::Int32), static_cast<int64_t>(100 * i));
      buffers_.push_back(kw::to(values, devices[i % devices.size()]));
    }
    schema_ = "p::mix(Tensor first";
    args_.emplace_back(view_of(buffers_[0]));
    for (size_t count = pick(5); count != 0; --count) {
      const auto [type, value] = some_argument(pick(2) == 0 ? "Tensor(a!)" : "Tensor", 2);
      schema_ += kw::concat(", ", type, " x", count);
      args_.push_back(value);
    }
    schema_ += ") -> (Tensor[], Tensor(a!))";
  }

  const std::string& schema() const { return schema_; }

  Outcome run() const {
    kw::Library lib("trial");
    lib.def(schema_, {.mixed_devices = true});
    lib.impl_boxed("p::mix", kw::kCPU, mix);
    const std::vector<IValue> results = kw::call("p::mix", args_);
    Outcome outcome;
    const Tensor& returned = results[1].to<Tensor>();
    kw::for_each_tensor(kw::list(args_),
                        [&](const Tensor& each) { outcome.returned_an_argument |= each.is_same(returned); });
    const auto pair = results[0].to<std::vector<Tensor>>();
    CHECK(pair[0].storage() == pair[1].storage());
    CHECK(pair[0].device() == buffers_[0].device());
    CHECK((outcome.returned_an_argument || returned.device() == buffers_[0].device()));
    for (const Tensor& each : {pair[0], pair[1], returned}) outcome.values.push_back(values_of<int64_t>(each));
    for (const Tensor& each : buffers_) outcome.values.push_back(values_of<int64_t>(each));
    return outcome;
  }

 private:
  size_t pick(size_t count) { return random_() % count; }

  // A view of the buffer's storage, or a wrap of its memory with a storage of its own.
  Tensor view_of(const Tensor& buffer) {
    const auto length = static_cast<int64_t>(1 + pick(5));
    const auto stride = static_cast<int64_t>(1 + pick(3));
    const auto offset = static_cast<int64_t>(pick(10));
    const Tensor view = kw::as_strided(buffer, {length}, {stride}, offset);
    return pick(3) != 0 ? view
                        : Tensor::wrap({.data = view.raw_data()}, {.sizes = {length}, .strides = {stride}},
                                       DType::Int32, view.device());
  }

  std::pair<std::string, IValue> some_argument(const std::string& tensor, int depth) {
    const size_t kind = depth == 0 ? 0 : pick(6);
    if (kind <= 1) return {tensor, view_of(buffers_[pick(kBuffers)])};
    const auto [type, value] = some_argument(tensor, depth - 1);
    if (kind == 2) return {type.ends_with('?') ? type : type + "?", pick(2) == 0 ? value : IValue()};
    if (kind == 3) return {type + "[]", kw::list(std::vector<IValue>(pick(3), value))};
    if (kind == 4) return {kw::concat("Dict(str, ", type, ")"), kw::dict({{"key", value}})};
    const auto [other_type, other] = some_argument("Tensor", depth - 1);
    return {kw::concat("(", other_type, ", int, ", type, ")"), kw::tuple({other, 7, value})};
  }

  std::mt19937 random_;
  std::vector<Tensor> buffers_;
  std::string schema_;
  std::vector<IValue> args_;
};

}  // namespace

TEST_CASE("a call through the fallback does what the same call does on the CPU") {
  load_cpu();
  kw::Library lib("test");
  kw::register_cpu_fallback(lib, lib.backend("chip", hidden::kSeveralDevices));
  lib.backend("other", hidden::kOneDevice);  // it comes after chip, so it never has the call
  const std::vector<std::vector<kw::Device>> placements = {
      {"chip:1"}, {"chip:1", "chip:0"}, {"chip:0", "other"}, {"chip:1", "other", "cpu"}};
  for (unsigned seed = 0; seed < 400; ++seed) {
    const Trial on_cpu(seed, {"cpu"});
    CAPTURE(seed, on_cpu.schema());
    const Outcome expected = on_cpu.run();
    for (const std::vector<kw::Device>& devices : placements) CHECK((Trial(seed, devices).run() == expected));
  }
}
