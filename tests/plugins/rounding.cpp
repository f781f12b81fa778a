// A plugin that changes the floating-point mode as it loads, as one built with -ffast-math does.
#include <keyway/plugin.h>

#include <cfenv>

namespace {
[[maybe_unused]] const int kChanged = std::fesetround(FE_UPWARD);
}

KEYWAY_PLUGIN(rounding, library) { library.def("rounding::f() -> ()"); }
