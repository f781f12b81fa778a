// Copies, fills and every form of pow over random layouts, against the same work on plain CPU tensors.
#include <keyway/check.h>

#include "backends/target.h"
#include "support/random_view.h"

namespace {

Tensor whole_storage(const Tensor& view) {
  return kw::as_strided(view, {view.storage()->bytes() / kw::element_size(view.dtype())}, {1}, 0);
}

// The same view of a copy of its storage.
Tensor mirror(const Target& target, const Tensor& view) {
  const Tensor whole = whole_storage(view);
  const Tensor copy = kw::copy_(kw::empty(whole.sizes(), whole.options().device(target.device)), whole);
  return kw::as_strided(copy, view.sizes(), view.strides(), view.storage_offset());
}

bool same_storage(const Tensor& moved, const Tensor& host) {
  return kw::equal(kw::to(whole_storage(moved), kw::Device()), whole_storage(host));
}

}  // namespace

TEST_CASE("copy_ and fill_ touch just their elements in every layout and dtype") {
  for_each_target([](const Target& target) {
    std::mt19937 random(5);
    const std::vector<DType> dtypes = arithmetic_dtypes();
    for (int round = 0; round < 150; ++round) {
      const Ints shape = random_shape(random);
      const Tensor to = random_view(random, shape, dtypes[random() % dtypes.size()]);
      const Tensor from = random_view(random, broadcast_source(random, shape), dtypes[random() % dtypes.size()]);
      CAPTURE(round, kw::describe(to), kw::describe(from));
      const Tensor moved = mirror(target, to);
      kw::copy_(moved, round % 3 == 0 ? from : mirror(target, from));
      CHECK(same_storage(moved, kw::copy_(to, from)));
      CHECK(same_storage(kw::fill_(moved, 1), kw::fill_(to, 1)));
    }
  });
}

TEST_CASE("an overlapping copy reads before it writes") {
  for_each_target([](const Target& target) {
    const Tensor line = target.put(counting({5}));
    kw::copy_(kw::as_strided(line, {4}, {1}, 1), kw::as_strided(line, {4}, {1}, 0));
    CHECK(values_of(line) == Doubles{0, 0, 1, 2, 3});
    KEYWAY_REFUSES(kw::copy_(line, target.put(counting({4}))), ShapeMismatch, "[4]", "[5]");
    KEYWAY_REFUSES(kw::copy_(kw::expand(line, {2, 5}), line), InvalidArgument, "overlap");
  });
}

TEST_CASE("out takes the result in every layout and dtype") {
  for_each_target([](const Target& target) {
    std::mt19937 random(6);
    const std::vector<DType> integers = {DType::Int8, DType::UInt8, DType::Int16, DType::Int32, DType::Int64};
    for (int round = 0; round < 100; ++round) {
      const Ints shape = random_shape(random);
      const Tensor x = random_view(random, shape, integers[random() % integers.size()]);
      const Tensor y = random_view(random, broadcast_source(random, shape), integers[random() % integers.size()]);
      const Tensor out = random_view(random, shape, round % 2 == 0 ? DType::Float64 : DType::Int16);
      CAPTURE(round, kw::describe(x), kw::describe(y));
      const Tensor moved = kw::pow_out(mirror(target, x), mirror(target, y), mirror(target, out));
      CHECK(same_storage(moved, kw::copy_(out, kw::pow(x, y))));
    }
    const Tensor half = target.make<float>({47}, DType::Float16);
    CHECK(values_of(kw::square_out(half, target.make<float>({0}))) == Doubles{2208});
  });
}

TEST_CASE("long arrays agree with short ones at any alignment") {
  for_each_target([](const Target& target) {
    constexpr int64_t kLong = (1 << 17) + 7;
    for (const DType dtype : arithmetic_dtypes()) {
      const Tensor few = target.make<int32_t>({0, 1, 2, 3, 1}, dtype);
      const auto repeated = [&](const Tensor& values, int64_t offset) {
        const Tensor room = kw::empty({kLong + 5}, values.options());
        kw::copy_(kw::as_strided(room, {(kLong / 5) + 1, 5}, {5, 1}, offset), values);
        return kw::as_strided(room, {kLong}, {1}, offset);
      };
      for (const int64_t offset : {0, 1}) {
        CAPTURE(kw::to_string(dtype), offset);
        const Tensor many = repeated(few, offset);
        CHECK(kw::equal(kw::pow(many, many), repeated(kw::pow(few, few), 0)));
        CHECK(kw::equal(kw::pow(many, 3), repeated(kw::pow(few, 3), 0)));
        CHECK(kw::equal(kw::pow(3, many), repeated(kw::pow(3, few), 0)));
        CHECK(kw::equal(kw::square(many), repeated(kw::square(few), 0)));
        CHECK(!kw::equal(kw::square(many), repeated(kw::pow(3, few), 0)));
      }
    }
  });
}

TEST_CASE("a tensor of many dimensions that do not merge is visited whole") {
  for_each_target([](const Target& target) {
    Ints strides(12);
    for (size_t dim = 0; dim < strides.size(); ++dim) strides[dim] = int64_t{1} << dim;
    const Tensor host = kw::as_strided(counting({4096}, DType::Int32), Ints(12, 2), strides);
    const Tensor out =
        kw::square_out(mirror(target, host), kw::empty(host.sizes(), host.options().device(target.device)));
    CHECK(values_of(out) == values_of(kw::square(host)));
    CHECK(kw::equal(out, kw::square(mirror(target, host))));
  });
}

TEST_CASE("the backend passes the conformance check") {
  for_each_target([](const Target& target) { kw::testing::assert_checks(target.device); });
}

TEST_CASE("any byte but 0 in a bool from outside is true") {
  for_each_target([](const Target& target) {
    for (const int64_t side : {2, 400}) {
      std::vector<uint8_t> bytes(static_cast<size_t>(side * side));
      for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<uint8_t>(i * 85 % 340);
      Doubles truth(bytes.begin(), bytes.end());
      for (double& each : truth) each = each != 0 ? 1 : 0;
      const Tensor mask =
          target.put(Tensor::wrap({.data = bytes.data()}, {.sizes = {side, side}, .strides = {side, 1}}, DType::Bool));
      const Tensor clean = target.put(kw::to(kw::tensor<double>(truth, {side, side}), DType::Bool));
      CHECK((values_of(kw::to(mask, DType::Float16)) == truth));
      CHECK((values_of(kw::mul(mask, clean)) == truth));
      CHECK((values_of(kw::square(mask)) == truth));
      CHECK(kw::equal(mask, clean));
      CHECK(kw::equal(kw::copy_(kw::empty({side, side}, clean.options()), kw::transpose(clean, 0, 1)),
                      kw::transpose(mask, 0, 1)));
      CHECK(kw::equal(kw::sum_to_size(mask, {}), kw::sum_to_size(clean, {})));
      CHECK(kw::to_string(mask) == kw::to_string(clean));
    }
  });
}

TEST_CASE("a wide integer is rounded once on its way to bfloat16") {
  for_each_target([](const Target& target) {
    // Just past half way between two bfloat16s, by less than a double can tell.
    constexpr int64_t kPast = (int64_t{1} << 60) + (int64_t{1} << 52) + 1;
    constexpr double kAbove = 0x1p60 + 0x1p53;
    CHECK(values_of(kw::to(target.make<int64_t>({kPast, -kPast, kPast - 1, 1 - kPast}), DType::BFloat16)) ==
          Doubles{kAbove, -kAbove, 0x1p60, -0x1p60});
    CHECK(values_of(kw::to(target.make<uint64_t>({(uint64_t{kPast - 1} * 8) + 1}), DType::BFloat16)) ==
          Doubles{8 * kAbove});
  });
}
