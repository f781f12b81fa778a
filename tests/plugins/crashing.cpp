// An operator whose kernel ends the process on its second sample.
#include <keyway/check.h>
#include <keyway/keyway.h>

#include <csignal>

KEYWAY_PLUGIN(crashing, lib) {
  lib.def("crashing::f(int signal) -> ()", [](int64_t signal) {
    if (signal != 0) std::raise(static_cast<int>(signal));
  });
  keyway::add_samples(lib, "crashing::f", [] { return std::vector<keyway::Sample>{{0}, {SIGSEGV}}; });
}
