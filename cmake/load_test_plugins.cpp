// Part of each program that keyway_add_test builds. It loads the plugins before the first test, and ends the run if one
// fails to load.
#include <keyway/plugin.h>

#include <initializer_list>

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using Listener = Catch::EventListenerBase;
#else
#define CATCH_CONFIG_EXTERNAL_INTERFACES
#include <catch2/catch.hpp>
using Listener = Catch::TestEventListenerBase;
#endif

namespace {

struct LoadPlugins final : Listener {
  using Listener::Listener;

  void testRunStarting(const Catch::TestRunInfo& /*info*/) override {
    if (const std::vector<keyway::Error> failures = keyway::load_default_plugins(); !failures.empty())
      throw keyway::Error(failures[0]);
    for (const char* path : std::initializer_list<const char*>{
#include "keyway_test_plugins.inc"
         }) {
      keyway::load_plugin(path);
    }
  }
};

}  // namespace

CATCH_REGISTER_LISTENER(LoadPlugins)
