// Uses each plugin that is linked in, and prints what it gets.
#include <keyway/keyway.h>
#include <keyway/ops.h>

#include <iostream>

namespace kw = keyway;

int main() try {
  for (const kw::Error& failure : kw::load_default_plugins()) std::cout << failure.what() << '\n';
  for (const kw::Plugin& plugin : kw::list_plugins()) std::cout << plugin.name() << '\n';
  const kw::Tensor x = kw::tensor<float>({1, 2});
  std::cout << kw::square(kw::to(x, kw::Device("mychip"))) << '\n';
  std::cout << kw::call_unboxed<"cchip::scale">(kw::to(x, kw::Device("cchip")), 1.5) << '\n';
  std::cout << kw::call("llm::quantize_fp8", {kw::expand(x, {1, 2})})[0].to<kw::Tensor>() << '\n';

  kw::load_plugin("demo").unload();
  kw::load_plugin("demo");
  std::cout << kw::call_unboxed<"demo::count", int64_t>(x, x, int64_t{10}) << '\n';
  kw::load_plugin("libdemo.so");
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
}
