// What the generic copy_, fill_ and to ask of a backend that has no kernels.
#include <keyway/check.h>
#include <keyway/overlap.h>
#include <keyway/shapes.h>

#include <random>

#include "devices/lazy_backend.h"

namespace {

struct Cost {
  int64_t transfers;
  int64_t bytes;
};

Cost cost_of(const LazyDriver& driver, kw::FunctionRef<void()> action) {
  const Cost before{driver.transfers, driver.bytes_moved};
  action();
  return {driver.transfers - before.transfers, driver.bytes_moved - before.bytes};
}

std::string counts_of(kw::TensorTypeId backend) {
  std::string text;
  for (const kw::FallbackCount& count : kw::fallback_counts(backend))
    text += kw::concat(count.op, " ", count.calls, " ", count.bytes_to_cpu, " ", count.bytes_from_cpu, ";");
  kw::reset_fallback(backend);
  return text;
}

Tensor every(const Tensor& tensor, int64_t dim, int64_t step) { return kw::slice(tensor, dim, {}, {}, step); }

// Of that shape, with its dimensions in any order and gaps of any size.
kw::Geometry random_geometry(std::mt19937& random, kw::ListRef<int64_t> sizes) {
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  if (random() % 2 == 0) std::ranges::shuffle(order, random);
  kw::Geometry geometry{.sizes = sizes, .strides = sizes, .offset = static_cast<int64_t>(random() % 3)};
  int64_t reach = 1;
  for (const size_t dim : order) {
    geometry.strides[dim] = reach + static_cast<int64_t>(random() % 2 * (random() % 4));
    reach += geometry.strides[dim] * (sizes[dim] - 1);
  }
  return geometry;
}

}  // namespace

TEST_CASE("with a pitched copy a strided fill or copy takes a few transfers of just its bytes") {
  const LazyBackend lazy;
  const Tensor matrix = on("lazy", {1000, 1000});
  for (const Tensor& view : {every(kw::view(matrix, {-1}), 0, 10), kw::select(matrix, 1, 7), every(matrix, 0, 10),
                             kw::slice(matrix, 1, 5, 105), every(every(matrix, 0, 2), 1, 5), every(matrix, 1, 3),
                             kw::transpose(every(every(matrix, 0, 7), 1, 3), 0, 1)}) {
    INFO(kw::concat(view.sizes(), view.strides()));
    const Tensor host = counting(view.sizes());
    const Tensor dense = kw::empty_like(view);
    for (const Cost cost :
         {cost_of(lazy, [&] { kw::fill_(view, 1); }), cost_of(lazy, [&] { kw::copy_(view, host); }),
          cost_of(lazy, [&] { kw::to(view, kw::Device()); }), cost_of(lazy, [&] { kw::copy_(dense, view); })}) {
      CHECK(cost.transfers <= 4);
      CHECK(cost.bytes == view.numel() * 4);
    }
    CHECK(values_of(dense) == values_of(host));
  }
}

TEST_CASE("without a pitched copy a write goes run by run and a read takes the cheaper way") {
  const LazyBackend lazy([](kw::DeviceRuntime& runtime) { runtime.copy_pitched = nullptr; });
  const Tensor matrix = on("lazy", {100, 100'000});
  const Cost fill = cost_of(lazy, [&] { kw::fill_(kw::slice(matrix, 1, 0, 10), 1); });
  CHECK(Ints{fill.transfers, fill.bytes} == Ints{100, 4000});
  const Cost far_apart = cost_of(lazy, [&] { values_of(kw::select(matrix, 1, 0)); });
  CHECK(Ints{far_apart.transfers, far_apart.bytes} == Ints{100, 400});
  const Cost close = cost_of(lazy, [&] { values_of(every(kw::select(matrix, 0, 0), 0, 2)); });
  CHECK(Ints{close.transfers, close.bytes} == Ints{1, 399'996});
}

TEST_CASE("strided copies of any geometry move the right elements and leave the gaps alone") {
  const bool pitched = GENERATE(true, false);
  const LazyBackend lazy([&](kw::DeviceRuntime& runtime) {
    if (!pitched) runtime.copy_pitched = nullptr;
  });
  const std::array<kw::Device, 3> devices = {"cpu", "lazy:0", "lazy:1"};
  std::mt19937 random(15);
  for (int round = 0; round < 3000; ++round) {
    Ints sizes(random() % 5);
    for (int64_t& size : sizes) size = 1 + static_cast<int64_t>(random() % 9);
    const kw::Geometry to = random_geometry(random, sizes);
    kw::Geometry from = random_geometry(random, sizes);
    for (int64_t& stride : from.strides) stride = random() % 8 == 0 ? static_cast<int64_t>(random() % 3) : stride;
    const Tensor target = kw::mul(counting({kw::storage_bytes(to, DType::UInt8) + 2}), -1);
    const Tensor source =
        counting({kw::storage_bytes(from, DType::UInt8)}, round % 5 == 0 ? DType::Int32 : DType::Float32);
    const Tensor written = kw::clone(kw::to(target, devices.at(random() % 3)));
    kw::copy_(written.view(to), kw::to(source, devices.at(random() % 3)).view(from));
    kw::copy_(target.view(to), source.view(from));
    INFO(kw::concat(round, ": ", to.sizes, to.strides, from.strides));
    REQUIRE(values_of(written) == values_of(target));
  }
}

TEST_CASE("detours through the host are counted with the fallback's, and plain copies are not") {
  const LazyBackend lazy;
  const Tensor x = kw::to(counting({10, 10}), kw::Device("lazy"));
  kw::to(kw::to(x, kw::Device("lazy:1")), kw::TensorOptions(DType::Float64).device("cpu"));
  kw::contiguous(kw::select(x, 1, 0));
  CHECK(counts_of(lazy.id).empty());
  kw::to(x, DType::Float64);
  CHECK(counts_of(lazy.id) == "core::to 1 400 800;");
  kw::fill_(x, 1);
  CHECK(counts_of(lazy.id) == "core::fill_ 1 0 400;");
  kw::copy_(on("cpu", {10}), kw::select(x, 1, 0));
  CHECK(counts_of(lazy.id) == "core::copy_ 1 40 0;");
  kw::mul(x, 2);
  kw::call("core::mul_", {kw::select(x, 1, 0), 2});
  CHECK(counts_of(lazy.id) == "core::mul.Scalar 1 400 400;core::mul_.Scalar 1 364 40;");

  const kw::CheckReport::Row row = kw::check_backend("lazy", "core::to").rows.at(0);
  CHECK(row.fallback > 10 * row.native);
}
