#include <keyway/keyway.h>

namespace kw = keyway;

struct Unknown {};

void register_kernel(kw::Library& lib) {
#if defined(KEYWAY_INT)
  lib.def("t::f", [](int) {});
#elif defined(KEYWAY_FLOAT)
  lib.def("t::f", [](float) {});
#elif defined(KEYWAY_UNKNOWN)
  lib.def("t::f", [](const Unknown&) {});
#elif defined(KEYWAY_MUTABLE)
  lib.def("t::f", [](int64_t&) {});
#elif defined(KEYWAY_VIEW)
  lib.def("t::f", [](std::string_view text) { return text; });
#elif defined(KEYWAY_NESTED_VIEW)
  lib.def("t::f", [](std::pair<kw::ListRef<std::string>, int64_t>) {});
#else
  lib.def("t::f", [](int64_t) {});
#endif
}
