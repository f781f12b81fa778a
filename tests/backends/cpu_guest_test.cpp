// The CPU plugin as a guest in a host that has its own threads, modes and use of oneTBB.
#include <keyway/cpu_fallback.h>
#include <keyway/parallel.h>
#include <keyway/trace.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <fstream>
#include <thread>

#include "support/hidden_memory.h"
#include "support/test.h"

namespace {

// Whether a child of fork that runs `body` exits with true in good time.
bool in_child(kw::FunctionRef<bool()> body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

// Runs `body` once on each thread that the plugin has, and returns how many of them it was false on.
int64_t failures_on_every_thread(kw::FunctionRef<bool()> body) {
  const auto count = kw::call("cpu::threads", {})[0].to<int64_t>();
  std::atomic<int64_t> arrived{0};
  std::atomic<int64_t> failures{0};
  kw::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
    arrived += end - begin;
    while (arrived < count) std::this_thread::yield();
    failures += body() ? 0 : 1;
  });
  return failures;
}

void serial_executor(int64_t begin, int64_t end, int64_t /*grain*/, kw::RangeFunction body) { body(begin, end); }

}  // namespace

TEST_CASE("workers have each caller's rounding mode and current device") {
  load_cpu();
  kw::Library lib("test");
  lib.backend("chip", hidden::kSeveralDevices);
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
    const int index = mode == FE_DOWNWARD ? 0 : 2;
    const kw::DeviceGuard guard(kw::Device(kw::concat("chip:", index)));
    std::fesetround(mode);
    const int64_t failures =
        failures_on_every_thread([&] { return std::fegetround() == mode && hidden::current_index == index; });
    CHECK(std::fegetround() == mode);
    std::fesetround(FE_TONEAREST);
    CHECK(failures == 0);
  }
}

TEST_CASE("loading a plugin leaves the floating-point mode as it was") {
  kw::load_plugin(plugin_path("rounding")).unload();
  CHECK(std::fegetround() == FE_TONEAREST);
}

TEST_CASE("the plugin leaves a host's executor in place") {
  load_cpu().unload();
  kw::set_executor(serial_executor);
  const kw::Plugin plugin = load_cpu();
  CHECK(kw::set_executor(serial_executor) == serial_executor);
  plugin.unload();
  CHECK(kw::set_executor(nullptr) == serial_executor);
}

TEST_CASE("a host can finalize oneTBB once the plugin is unloaded") {
  tbb::task_scheduler_handle handle{tbb::attach()};
  const kw::Plugin plugin = load_cpu();
  kw::pow(counting({1 << 20}), 1.5);
  plugin.unload();
  CHECK(tbb::finalize(handle, std::nothrow));
}

TEST_CASE("a child of fork is serial after the host has used oneTBB itself") {
  load_cpu();
  tbb::parallel_for(0, 1000, [](int /*index*/) {});
  std::thread([] {}).join();  // for a machine with one core, on which oneTBB starts none
  CHECK(in_child(
      [] { return kw::call("cpu::threads", {})[0] == IValue(1) && kw::pow(on("cpu", {1 << 20}), 1.5).defined(); }));
}

// A sanitizer has its own allocator, which needs more room than these leave and has locks that fork does not respect.
#ifndef KEYWAY_SANITIZED
TEST_CASE("a child of fork can call while other threads were calling") {
  load_cpu();
  kw::Library lib("test");
  kw::register_cpu_fallback(lib, lib.backend("chip", hidden::kOneDevice));
  const Tensor x = kw::to(counting({2}), kw::Device("chip"));
  const auto work = [&] {
    const kw::Trace trace;
    kw::call("core::add", {x, x});
    return !message_of([] { kw::find_op("core::none"); }).empty();
  };
  work();
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) work();
  });
  for (int round = 0; round < 50; ++round) REQUIRE(in_child(work));
}

TEST_CASE("a first large call with little memory is serial and the next is not harmed") {
  load_cpu();
  const Tensor x = kw::empty({1 << 20});
  for (const rlim_t spare : {rlim_t{100} << 10U, rlim_t{2} << 20U, rlim_t{20} << 20U}) {
    CHECK(in_child([&] {
      std::fill_n(x.data<float>(), x.numel(), 4.0F);
      rlim_t pages = 0;
      std::ifstream("/proc/self/statm") >> pages;
      rlimit roomy{};
      getrlimit(RLIMIT_AS, &roomy);
      const rlimit tight{(pages * static_cast<rlim_t>(getpagesize())) + spare, roomy.rlim_max};
      setrlimit(RLIMIT_AS, &tight);
      kw::pow_(x, 0.5);
      setrlimit(RLIMIT_AS, &roomy);
      return kw::pow_(x, 3).data<float>()[x.numel() - 1] == 8;
    }));
  }
}
#endif
