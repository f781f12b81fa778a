// Loading extensions of PyTorch's, in a process that has no PyTorch.
#include <keyway/container_traits.h>
#include <keyway/explain.h>
#include <keyway/shapes.h>
#include <keyway/torch_types.h>

#include "devices/lazy_backend.h"

namespace {

using Values = std::vector<IValue>;

kw::Plugin load(const char* name = "extension") {
  kw::load_plugin("cpu");
  return kw::load_plugin(plugin_path(name));
}

}  // namespace

TEST_CASE("every type that the ABI carries goes in and comes out") {
  load();
  const Tensor x = counting({2});
  const std::vector<std::pair<const char*, Values>> calls = {
      {"ext::plain", {INT64_MIN, INT64_MIN, -0.5, true, std::string(100, 'a')}},
      {"ext::kinds", {DType::Float8E8M0FNU, kw::Layout::Sparse, kw::MemoryFormat::ChannelsLast, kw::Device()}},
      {"ext::kinds", {DType::BFloat16, kw::Layout::Strided, kw::MemoryFormat::Preserve, kw::Device()}},
      {"ext::lists", {kw::list({x, x}), Ints{1, -2}, Doubles{0.5}, kw::list({"a", ""})}},
      {"ext::lists", {kw::list({}), Ints{}, Doubles{}, kw::list({})}},
      {"ext::maybe", {x, 0, "a", Ints{3}, kw::list({IValue(), x})}},
      {"ext::maybe", {{}, {}, {}, {}, kw::list({})}},
  };
  for (const auto& [op, args] : calls) {
    INFO(op);
    CHECK(kw::testing::find_difference(kw::list(kw::call(op, args)), kw::list(args)) == std::nullopt);
  }
  KEYWAY_REFUSES(kw::call("ext::first.scaled", {x, 2}), TypeMismatch, "cannot carry its Scalar");
}

TEST_CASE("an extension's memory and threads and the libraries that it needs") {
  load();
  Tensor made = kw::call_unboxed<"ext::blob">(int64_t{1000});
  CHECK(kw::call("ext::number_", {made})[0].to<Tensor>().is_same(made));
  CHECK(kw::equal(made, counting({1000})));
  CHECK(kw::call_unboxed<"ext::count_blobs", int64_t>() == 1);
  made = {};
  CHECK(kw::call_unboxed<"ext::count_blobs", int64_t>() == 0);
  CHECK(kw::call_unboxed<"ext::count_twice", int64_t>() == 2);
  CHECK(values_of(kw::call("part::transposed_copy", {counting({2, 2})})[0].to<Tensor>()) == Doubles{0, 2, 1, 3});
}

TEST_CASE("an extension for the oldest ABI calls back") {
  load("extension_oldest");
  CHECK(values_of(kw::call("small::transposed_copy", {counting({2, 2})})[0].to<Tensor>()) == Doubles{0, 2, 1, 3});
  CHECK(values_of(kw::call("small::transposed_copy", {counting({1, 2}), 7.0})[0].to<Tensor>()) == Doubles{7, 7});
}

TEST_CASE("an error keeps its message and holds on to nothing") {
  load();
  const Tensor x = counting({1000});
  KEYWAY_REFUSES(kw::call("ext::fail_by", {x, kw::list({x}), "stop"}), InvalidArgument, "ext::fail_by",
                 "it was told to stop");
  KEYWAY_REFUSES(kw::call("ext::fail_by", {x, kw::list({x}), "select"}), InvalidArgument, "ext::fail_by",
                 "dimension 7");
  KEYWAY_REFUSES(kw::call("ext::fail_by", {x, kw::list({x}), "missing"}), NoKernel, "aten::_nnpack_available");
  KEYWAY_REFUSES(kw::call("ext::number_", {x, 999}), InvalidArgument, "element 999 is bad");
  CHECK(x.use_count() == 1);
}

TEST_CASE("an operator that an extension calls is missing until the user defines it") {
  load();
  const Tensor x = counting({3});
  const auto pad = [&] { return kw::call("ext::fail_by", {x, kw::list({x}), "pad"})[0].to<Tensor>(); };
  KEYWAY_REFUSES(pad(), NoKernel, "aten::pad");
  CHECK(x.use_count() == 1);

  std::string given;
  kw::Library users("users");
  users.def(R"(aten::pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor)",
            [&](const Tensor& self, kw::ListRef<int64_t> widths, std::string_view mode, std::optional<double> value) {
              given = kw::concat(widths, " ", mode, " ", value.value_or(0));
              return kw::square(self);
            });
  CHECK(kw::equal(pad(), kw::square(x)));
  CHECK(given == "[1, 2] constant 0.5");
}

TEST_CASE("a kernel for every device of PyTorch's is not run on another device's memory") {
  const LazyBackend lazy;
  load();
  const Tensor x = kw::fill_(on("lazy"), 3);
  CHECK(kw::call_unboxed<"ext::first", double>(x) == 3);
  CHECK(std::ranges::count(kw::fallback_counts(lazy.id), "ext::first", &kw::FallbackCount::op) == 1);
  CHECK_THAT(to_string(kw::explain(kw::find_op("ext::first"), {on("cpu")})), Catch::Contains("extension.cpp:"));
  KEYWAY_REFUSES(kw::call("ext::first", {on("meta")}), NoKernel, "Meta");
}

TEST_CASE("a CUDA kernel gets Keyway's current stream") {
  load();
  LazyDriver driver;
  kw::Library provider("provider");
  provider.backend("CUDA", driver.runtime());
  const kw::Stream stream = kw::Stream::create("cuda:1");
  const kw::StreamGuard guard(stream);
  const Values results = kw::call("ext::stream_and_result", {on("cuda:1")});
  CHECK(results[0].to<int64_t>() == reinterpret_cast<intptr_t>(stream.handle()));
  CHECK(kw::describe(results[1].to<Tensor>()) == "float32[2] on cuda:1");
}

TEST_CASE("an extension that cannot be loaded is one error and registers nothing") {
  kw::load_plugin("cpu");
  const TemporaryFolder folder;
  const std::string whole = read_file(plugin_path("extension_oldest"));
  write_file(folder / "half.so", whole.substr(0, whole.size() / 2));
  write_file(folder / "nearly.so", whole.substr(0, whole.size() - 1));
  kw::Library rival("rival");
  rival.def("small::transposed_copy() -> ()");
  const size_t count = kw::list_ops().size();
  KEYWAY_REFUSES(load("extension_cpp_abi"), PluginNotLibrary, "C++ ABI", "c10::get_thread_num()");
  KEYWAY_REFUSES(load("extension_lacking"), PluginNotLibrary, "lacks: aoti_torch_check_inf_and_nan");
  KEYWAY_REFUSES(load("extension_needy"), PluginNotLibrary, "libcublas.so.1", "nvidia-cublas");
  KEYWAY_REFUSES(kw::load_plugin(folder / "half.so"), PluginNotLibrary, "cut short");
  KEYWAY_REFUSES(kw::load_plugin(folder / "nearly.so"), PluginNotLibrary, "cut short");
  KEYWAY_REFUSES(load("extension_oldest"), Registration, "small::transposed_copy");
  CHECK(kw::list_ops().size() == count);
}

TEST_CASE("an extension is unloaded and loaded again as any plugin is") {
  const std::string before = read_file(plugin_path("extension_oldest"));
  const kw::Plugin plugin = load("extension_oldest");
  CHECK(plugin.name() == "libextension_oldest");
  load("extension_oldest").unload();
  CHECK_FALSE(plugin.is_loaded());
  KEYWAY_REFUSES(kw::find_op("small::first"), NotFound, "small::first");
  load("extension_oldest");
  CHECK(kw::find_op("small::first").argument_count() == 0);
  CHECK(read_file(plugin_path("extension_oldest")) == before);
}
