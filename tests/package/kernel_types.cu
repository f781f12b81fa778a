// It must compile: a .cu file can register a kernel that takes or returns any kind of container.
#include <keyway/library.h>

namespace kw = keyway;

void register_containers(kw::Library& lib) {
  lib.impl("t::f", kw::kCPU,
           [](kw::ListRef<int64_t> sizes, const std::optional<kw::Tensor>& bias, const std::vector<kw::Tensor>& rest,
              const std::map<std::string, double>& options) {
             return std::tuple(bias, static_cast<int64_t>(sizes.size() + rest.size() + options.size()));
           });
}
