// Ends the process with handles, tensors, a library, oneTBB's workers and a calling thread all alive. Static
// destructors then use Keyway too. With any argument, theirs is the first call that is large enough for threads.
#include <keyway/keyway.h>
#include <keyway/ops.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

namespace kw = keyway;

namespace {

// Made before anything of Keyway's, so destroyed after whatever of Keyway's is destroyed.
struct Late {
  ~Late() {  // NOLINT(bugprone-exception-escape): that would fail the test
    if (!kw::equal(kw::pow(large, 1.0), large)) std::abort();
  }
  kw::Tensor large;
  std::unique_ptr<kw::Library> library;
} late;

std::atomic<int> calls{0};

}  // namespace

int main(int argc, char** /*argv*/) {  // NOLINT(bugprone-exception-escape): that would fail the test
  if (!kw::load_default_plugins().empty()) return 1;
  late.large = kw::empty({1 << 20});
  std::fill_n(late.large.data<float>(), late.large.numel(), 2.0F);
  late.library = std::make_unique<kw::Library>("late");
  late.library->def("late::f(Tensor x) -> Tensor", [two = 2.0](const kw::Tensor& x) { return kw::pow(x, two); });
  if (argc == 1) kw::call("late::f", {late.large});
  std::thread([small = kw::tensor<float>({1, 2})] {
    while (kw::square(small).defined()) ++calls;
  }).detach();
  while (calls == 0) std::this_thread::yield();
}
