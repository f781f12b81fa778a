// Loads a plugin, then calls its operators and the built-in ones unboxed, boxed, and through a fallback.
#include <keyway/keyway.h>
#include <keyway/ops.h>

#include <iostream>

namespace kw = keyway;

namespace {

void call_unboxed(const kw::Tensor& x) {
  const auto count = kw::find_op("demo::count").typed<int64_t(const kw::Tensor&, const kw::Tensor&, int64_t)>();
  const int64_t n = count.call_unboxed(x, x, 10);
  const kw::Tensor y = kw::call_unboxed<"demo::bell">(x);
  const kw::Tensor squares = kw::square(x);
  const kw::Tensor powers = kw::pow(x, 2.5);
  const bool same = kw::equal(x, squares);
  std::cout << "count: " << n << "\nbell: " << y << "\nsquare: " << squares << "\npow: " << powers
            << "\nequal: " << same << '\n';
}

void call_boxed(const kw::Tensor& x) {
  kw::IValue args[] = {x, x};  // k is left to its default
  kw::IValue results[1];
  kw::find_op("demo::count").call_boxed(args, results);
  std::cout << "count: " << results[0].to<int64_t>() << '\n';

  // By bare name, the arguments choose the overload.
  std::cout << "square: " << kw::call("core::square", {x})[0].to<kw::Tensor>() << '\n';
  std::cout << "pow: " << kw::call("core::pow", {2, x})[0].to<kw::Tensor>() << '\n';
  std::cout << "equal: " << kw::call("core::equal", {x, x})[0].to<bool>() << '\n';
}

}  // namespace

int main() try {
  for (const kw::Error& failure : kw::load_default_plugins()) std::cerr << failure.what() << '\n';
  const kw::Plugin demo = kw::load_plugin(KEYWAY_DEMO_PLUGIN);
  const kw::Tensor x = kw::tensor<float>({1, 2, 3});

  std::cout << std::boolalpha << "== Unboxed\n";
  call_unboxed(x);
  std::cout << "\n== Boxed\n";
  call_boxed(x);
  std::cout << "\n== Through the Log layer's fallback\n";
  {
    const kw::IncludeGuard on(kw::find_type_id("Log"));
    call_unboxed(x);
  }
  demo.unload();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
