#include "checks.h"

#include <keyway/check.h>
#include <keyway/compare.h>
#include <keyway/trace.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "errors.h"
#include "guards.h"
#include "registrations.h"
#include "small_types.h"
#include "values.h"

namespace keyway::python {
namespace {

using testing::Tolerance;

CheckResult check(nb::handle device, const std::string& only, bool large) {
  const auto heed_signals = [](const std::string& /*name*/, const std::string& /*command*/) {
    in_python([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  };
  const Device chosen = device_from(device);
  CheckResult result =
      in_keyway([&] { return run_checks(chosen, {.only = only, .large = large, .before_case = heed_signals}); });
  // The keyway command would not have what Python has registered.
  for (CheckResult::Failure& each : result.failures)
    each.command = concat("keyway.check('", chosen, "', '", each.name, "')");
  return result;
}

// A Trace or a Compare includes its layer for a C++ scope, which Python cannot keep to. So that is undone here, and a
// Guard does it for its context.
template <class Scope, class Option>
class WithoutScope {
 public:
  explicit WithoutScope(Option option) {
    const ThreadStateGuard unchanged(thread_state());
    held_ = std::make_unique<Scope>(option);
  }
  WithoutScope(const WithoutScope&) = delete;
  WithoutScope& operator=(const WithoutScope&) = delete;
  ~WithoutScope() {
    const ThreadStateGuard unchanged(thread_state());
    held_.reset();
  }
  Scope& get() const { return *held_; }

 private:
  std::unique_ptr<Scope> held_;
};

// A Trace also listens to its own thread, and the Guard takes that over too.
struct Recorder : WithoutScope<Trace, size_t> {
  explicit Recorder(size_t max_events) : WithoutScope(max_events) { detail::leave_thread(get()); }
};

using Comparer = WithoutScope<Compare, std::optional<Tolerance>>;

}  // namespace

void bind_checks(nb::module_& module) {
  using Row = CheckResult::Row;
  using Failure = CheckResult::Failure;
  nb::class_<Row>(module, "CheckRow", "How the cases of one operator went.")
      .def_ro("op", &Row::op, "The operator's name.")
      .def_ro("native", &Row::native, "Those that passed on the backend's own or composite kernels.")
      .def_ro("fallback", &Row::fallback, "Those that passed by way of the CPU.")
      .def_ro("unsupported", &Row::unsupported,
              "Those that the device left out for their dtype, or that a kernel refused.")
      .def_ro("failed", &Row::failed, "Those that failed.");
  nb::class_<Failure>(module, "CheckFailure", "One case that failed.")
      .def_ro("op", &Failure::op, "The operator's name.")
      .def_ro("name", &Failure::name, "The case's name. Give it as `only` to run the case alone.")
      .def_ro("arguments", &Failure::arguments, "Their dtypes, shapes and strides.")
      .def_prop_ro("reason", [](const Failure& self) { return to_python(self.reason); }, "What was wrong.");
  nb::class_<CheckResult>(module, "CheckResult",
                          "What `check` found. Its `str` is the table that `keyway check` prints.")
      .def_ro("rows", &CheckResult::rows, "One for each operator.")
      .def_ro("failures", &CheckResult::failures, "Empty if the check passed.")
      .def_ro("without_samples", &CheckResult::without_samples, "Operators that were selected, but have no samples.")
      .def_ro("notes", &CheckResult::notes, "What else could not be checked, and why.")
      .def(
          "junit_xml", [](const CheckResult& self) { return to_python(junit_xml(self)); },
          "The result in JUnit's format.")
      .def("__str__", [](const CheckResult& self) { return to_python(to_string(self)); });
  nb::class_<Tolerance>(module, "Tolerance").def(nb::init<double, double, std::optional<double>>());

  module.def("check", check);
  module.def("usable_devices", testing::usable_devices, nb::call_guard<ContextGuards, WithoutGil>());
  module.def("find_difference", [](const nb::tuple& pair, std::optional<Tolerance> tolerance) {
    IValue both = value_from(pair);
    if (both.at(0).is_tensor() != both.at(1).is_tensor()) both = value_from(with_scalars_as_arrays(pair));
    return in_keyway([&] { return testing::find_difference(both.at(0), both.at(1), tolerance); });
  });
  module.def("random_tensor", [](const std::vector<int64_t>& sizes, TensorOptions options, uint64_t seed) {
    return to_python(in_keyway([&] { return testing::random_tensor(sizes, options, seed); }));
  });
}

void bind_trace(nb::module_& module) {
  nb::class_<TracedCall>(module, "TraceEvent", "One call that a `Trace` recorded.")
      .def_ro("op", &TracedCall::op, "The operator's name.")
      .def_ro("arguments", &TracedCall::arguments, "Their shapes, dtypes and numbers.")
      .def_prop_ro(
          "backend", [](const TracedCall& self) { return self.backend.name(); }, "The one that the call chose.")
      .def_ro("depth", &TracedCall::depth, "How many recorded calls its thread was inside.")
      .def_ro("thread", &TracedCall::thread, "The system's number for its thread.")
      .def_ro("start_ns", &TracedCall::start_ns, "Nanoseconds since the trace began.")
      .def_ro("duration_ns", &TracedCall::duration_ns, "The host's time in the call.")
      .def_ro("threw", &TracedCall::threw, "Whether it ended in an error.")
      .def_ro("fell_back", &TracedCall::fell_back, "Whether it went through the CPU, for want of a kernel.");
  nb::class_<Recorder>(module, "Recorder")
      .def(nb::init<size_t>())
      .def("listen_to", [](const Recorder& self, nb::handle guard) { set_trace(guard, self.get()); })
      .def("stop", [](const Recorder& self) { self.get().stop(); })
      .def("events", [](const Recorder& self) { return self.get().calls(); })
      .def(
          "summary", [](const Recorder& self) { return self.get().summary(); }, nb::call_guard<WithoutGil>())
      .def("chrome_json", [](const Recorder& self) { return self.get().chrome_json(); }, nb::call_guard<WithoutGil>());
}

void bind_compare(nb::module_& module) {
  nb::class_<Difference>(module, "Difference", "One call whose results on a device were not the CPU's.")
      .def_ro("op", &Difference::op, "The operator's name.")
      .def_ro("call", &Difference::call, "The call's number among those that were compared, from 1.")
      .def_prop_ro(
          "backend", [](const Difference& self) { return self.backend.name(); }, "The one that ran it.")
      .def_prop_ro(
          "kernel", [](const Difference& self) { return to_python(self.kernel); },
          "The file and line at which its kernel was registered.")
      .def_ro("arguments", &Difference::arguments, "Their dtypes, shapes and strides.")
      .def_prop_ro(
          "reason", [](const Difference& self) { return to_python(self.reason); },
          "What differs, with the worst element.");
  nb::class_<Comparer>(module, "Comparer")
      .def(nb::init<std::optional<Tolerance>>(), nb::arg().none())
      .def("stop", [](const Comparer& self) { self.get().stop(); })
      .def("calls", [](const Comparer& self) { return self.get().calls(); })
      .def("differences", [](const Comparer& self) { return self.get().differences(); })
      .def("report", [](const Comparer& self) { return to_python(self.get().report()); })
      .def("add_samples", [](const Comparer& self, nb::handle registration) {
        return self.get().add_samples(library_of(registration));
      });
}

}  // namespace keyway::python
