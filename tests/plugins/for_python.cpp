// What the Python package's tests need of C++: workers, threads that outlive a call, and an opaque type.
#include <keyway/keyway.h>
#include <keyway/ops.h>
#include <keyway/parallel.h>
#include <keyway/shapes.h>
#include <unistd.h>

#include <thread>

namespace kw = keyway;

namespace {

struct Counter {
  static constexpr std::string_view kTypeName = "helper.Counter";
  int64_t count = 0;
};

}  // namespace

KEYWAY_PLUGIN(for_python, lib) {
  lib.def("helper::fan_out(str op, int count) -> ()", [](std::string_view op, int64_t count) {
    kw::parallel_for(0, count, 1, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) kw::call(op, {index});
    });
  });
  lib.def("helper::drop_on_a_thread(Tensor x) -> ()", [](const kw::Tensor& x) {
    std::thread([kept = x] {
      while (kept.use_count() > 1) usleep(100);
    }).detach();
  });
  lib.def("helper::call_for_ever(str op) -> ()", [](std::string_view op) {
    std::thread([name = std::string(op)] {
      try {
        while (true) kw::call(name, {0});
      } catch (const kw::Error&) {  // NOLINT(bugprone-empty-catch): Python is exiting
      }
    }).detach();
  });
  lib.def("helper::throw_other() -> ()", [] { throw std::out_of_range("not Keyway's"); });
  // It looks elementwise on small sizes.
  lib.def("helper::first_512(Tensor x) -> Tensor", [](const kw::Tensor& x) { return kw::slice(x, 0, 0, 512); });
  // `like` has two uint32s.
  lib.def("helper::own_address(Tensor like) -> Tensor", [](const kw::Tensor& like) {
    kw::Tensor out = kw::empty_like(like);
    if (out.device().is_cpu()) *static_cast<void**>(out.raw_data()) = out.raw_data();
    return out;
  });
  // Its results are not in the order in which it makes them, and share memory.
  lib.def("helper::shuffled(Tensor x) -> (Tensor, Tensor, Tensor, Tensor)", [](const kw::Tensor& x) {
    const kw::Tensor first = kw::add(x, 1);
    return std::tuple(kw::transpose(kw::add(x, 2), 0, 1), first, first, x);
  });
  // It takes 1,000 floats, and keeps the address of a table of that size.
  lib.def("helper::plus_table(Tensor x) -> Tensor", [](const kw::Tensor& x) {
    if (x.device().is_meta()) return kw::empty_like(x);
    static const kw::Tensor kTable = kw::fill_(kw::empty({1000}), 10);
    static const float* const kEntries = kTable.data<float>();
    return kw::add(x, kEntries[999]);
  });
  lib.opaque<Counter>();
  lib.def("helper::counter() -> helper.Counter", [] { return kw::Opaque<Counter>::make(); });
  lib.def("helper::bump(helper.Counter counter) -> int",
          [](const kw::Opaque<Counter>& counter) { return ++counter->count; });
}
