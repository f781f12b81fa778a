#include "devices.h"

#include <keyway/cpu_fallback.h>
#include <keyway/device_info.h>
#include <keyway/pinned.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "small_types.h"
#include "values.h"

namespace keyway::python {
namespace {

using namespace nb::literals;
using Unlocked = nb::call_guard<WithoutGil>;

// Makes a function of a Device take whatever can stand for one, and run without the GIL.
template <class Result>
auto of_device(Result (*function)(Device)) {
  return [function](nb::handle name) {
    const Device device = device_from(name);
    const WithoutGil unlocked;
    return function(device);
  };
}

Tensor tensor_from(nb::handle object) { return value_from(object).to<Tensor>(); }

void bind_figures(nb::module_& module) {
  nb::class_<DeviceInfo>(module, "DeviceInfo", "What a backend says of one of its devices.")
      .def_ro("name", &DeviceInfo::name, "The device's name for people to read, or empty.")
      .def_ro("memory_bytes", &DeviceInfo::memory_bytes, "Its total memory, or 0 if that is unknown.")
      .def("__repr__", [](const DeviceInfo& self) {
        return nb::str("DeviceInfo(name={!r}, memory_bytes={})").format(self.name, self.memory_bytes);
      });
  nb::class_<MemoryStats>(module, "MemoryStats", "What Keyway has allocated on one device.")
      .def_ro("used_bytes", &MemoryStats::used_bytes, "The bytes that tensors hold now.")
      .def_ro("peak_used_bytes", &MemoryStats::peak_used_bytes, "The most that has been since `reset_peak_memory`.")
      .def_ro("cached_bytes", &MemoryStats::cached_bytes, "The bytes that the cache keeps for later tensors.")
      .def_ro("allocations", &MemoryStats::allocations, "How many allocations have succeeded.")
      .def_ro("cache_hits", &MemoryStats::cache_hits, "How many of those the cache served.")
      .def_ro("retries", &MemoryStats::retries, "How often the cache was emptied so that one could succeed.")
      .def("__repr__", [](const MemoryStats& self) {
        return concat("MemoryStats(used_bytes=", self.used_bytes, ", peak_used_bytes=", self.peak_used_bytes,
                      ", cached_bytes=", self.cached_bytes, ", allocations=", self.allocations,
                      ", cache_hits=", self.cache_hits, ", retries=", self.retries, ")");
      });
  module.def("device_types", device_types, "One `Device` for each dense backend that is loaded.");
  module.def("device_count", of_device(device_count), "device"_a, "How many devices of that type there are.");
  module.def("device_info", of_device(device_info), "device"_a, "The device's name and total memory.");
  module.def("memory_stats", of_device(memory_stats), "device"_a, "What Keyway has allocated on the device.");
  module.def("reset_peak_memory", of_device(reset_peak_memory), "device"_a,
             "Sets the device's `peak_used_bytes` to the bytes in use now.");
  module.def("empty_cache", of_device(empty_cache), "device"_a,
             "Waits for the device, and gives the memory that no tensor uses back to the driver.");
}

void bind_fallback(nb::module_& module) {
  nb::class_<FallbackCount>(module, "FallbackCount", "How much of one operator's work went through the CPU.")
      .def_ro("op", &FallbackCount::op, "The operator's name.")
      .def_ro("calls", &FallbackCount::calls, "The calls that did.")
      .def_ro("bytes_to_cpu", &FallbackCount::bytes_to_cpu, "The bytes of their arguments that left the device.")
      .def_ro("bytes_from_cpu", &FallbackCount::bytes_from_cpu, "The bytes of their results that went to it.")
      .def("__repr__", [](const FallbackCount& self) {
        return concat("FallbackCount(op='", self.op, "', calls=", self.calls, ", bytes_to_cpu=", self.bytes_to_cpu,
                      ", bytes_from_cpu=", self.bytes_from_cpu, ")");
      });
  module.def(
      "fallback_counts", [](nb::handle device) { return fallback_counts(device_from(device).type()); }, "device"_a,
      "What has gone through the CPU for want of a kernel on the device's backend. The operator that moved the most "
      "bytes comes first.");
  module.def(
      "set_fallback_policy",
      [](nb::handle device, std::string_view policy, nb::handle op) {
        constexpr std::array<std::string_view, 3> kNames = {"allow", "warn_once", "deny"};
        const auto index = std::ranges::find(kNames, policy) - kNames.begin();
        if (index == std::ssize(kNames))
          fail(ErrorCode::InvalidArgument, "'", policy, "' is not a policy. They are allow, warn_once and deny.");
        const nb::object name = nb::getattr(op, "name", op);
        nb::module_::import_("keyway._ops").attr("check_aten_name")(name);
        set_fallback_policy(device_from(device).type(), static_cast<FallbackPolicy>(index), text_of(name));
      },
      "device"_a, "policy"_a, "op"_a = "",
      "Says what a call does where the device's backend has no kernel: `\"allow\"` runs it on the CPU, `\"warn_once\"` "
      "also warns, and `\"deny\"` is a `NoKernelError`. With `op`, it is for that operator or overload alone.");
  module.def(
      "reset_fallback", [](nb::handle device) { reset_fallback(device_from(device).type()); }, "device"_a,
      "Forgets the backend's `fallback_counts`, its warnings, and what `set_fallback_policy` was told.");
}

void bind_streams(nb::module_& module) {
  // The streams that were current before this thread's open `with` statements.
  static thread_local std::vector<Stream> outer;
  nb::class_<Event>(module, "Event", "A point in a stream's work, which `Stream.record` makes.")
      .def("is_done", &Event::is_done, Unlocked(), "Whether all the work before it has ended. It does not wait.")
      .def("synchronize", &Event::synchronize, Unlocked(), "Waits until all the work before it has ended.")
      .def("nanoseconds_since", &Event::nanoseconds_since, "start"_a, Unlocked(),
           "The device's time from `start` to this event. Both must be timed. It waits for them.");
  nb::class_<Stream>(module, "Stream",
                     "A queue of work on one device. `Stream(device)` is one that nothing else is using, or the "
                     "default one if the backend has no others. A `with` statement makes it the thread's current one.")
      .def(
          "__init__", [](Stream* self, nb::handle device) { new (self) Stream(of_device(Stream::create)(device)); },
          "device"_a)
      .def_static("default", of_device(Stream::default_on), "device"_a, "The stream on which every thread begins.")
      .def_static("current", of_device(current_stream), "device"_a, "The stream that this thread's calls go to.")
      .def_prop_ro("device", &Stream::device, "The device that runs its work.")
      .def_prop_ro(
          "handle", [](const Stream& self) { return reinterpret_cast<uintptr_t>(self.handle()); },
          "The driver's handle, or 0.")
      .def("record", &Stream::record, "timed"_a = false, Unlocked(), "An event after the work queued so far.")
      .def("wait", nb::overload_cast<const Event&>(&Stream::wait, nb::const_), "event"_a, Unlocked(),
           "Makes later work on this stream wait for an event.")
      .def("wait", nb::overload_cast<const Stream&>(&Stream::wait, nb::const_), "other"_a, Unlocked(),
           "Makes later work on this stream wait for the work queued so far on another.")
      .def("synchronize", &Stream::synchronize, Unlocked(), "Waits for the work queued so far.")
      .def(
          "__eq__", [](const Stream& self, const Stream& other) { return self == other; }, nb::is_operator())
      .def("__hash__", [](const Stream& self) { return reinterpret_cast<intptr_t>(self.handle()); })
      .def("__repr__",
           [](const Stream& self) {
             return concat("<keyway.Stream ", std::bit_cast<intptr_t>(self.handle()), " on ", self.device(), ">");
           })
      .def("__enter__",
           [](nb::pointer_and_handle<Stream> self) {
             outer.push_back(set_current_stream(*self.p));
             return nb::borrow(self.h);
           })
      .def("__exit__", [](const Stream& self, const nb::args& /*exception*/) {
        if (outer.empty() || outer.back().device() != self.device() || current_stream(self.device()) != self)
          fail(ErrorCode::InvalidArgument, "A stream's `with` statement must end on its thread, innermost first.");
        set_current_stream(std::move(outer.back()));
        outer.pop_back();
      });
  module.def(
      "hand_over",
      [](nb::handle tensor, const Stream& stream) {
        in_keyway([&, given = tensor_from(tensor)] { hand_over(given, stream); });
      },
      "tensor"_a, "stream"_a,
      "Gives the tensor's storage to `stream`, which first waits for the stream that has had it.");
}

void bind_pinned(nb::module_& module) {
  module.def(
      "empty_pinned",
      [](const std::vector<int64_t>& shape, nb::handle dtype, nb::handle device) {
        return tensor_object(in_keyway(
            [&, type = dtype_from(dtype), place = device_from(device)] { return empty_pinned(shape, type, place); }));
      },
      "shape"_a, "dtype"_a, "device"_a,
      "An uninitialized CPU tensor, in memory that is pinned for the device if its backend has any.");
  module.def(
      "is_pinned",
      [](nb::handle tensor, nb::handle device) { return is_pinned(tensor_from(tensor), device_from(device)); },
      "tensor"_a, "device"_a, "Whether the tensor is in memory that is pinned for the device.");
  module.def(
      "copy_async",
      [](nb::handle to, nb::handle source) {
        // Another library's array might be copied as it is imported, and the write would be lost.
        if (as_tensor_object(to) == nullptr)
          fail(ErrorCode::TypeMismatch, "copy_async: the destination must be a keyway.Tensor. Use from_dlpack.");
        return in_keyway([written = tensor_from(to), read = tensor_from(source)] { return copy_async(written, read); });
      },
      "to"_a, "source"_a,
      "Copies between the CPU and a device, and returns an `Event` for the end of the copy. If the CPU tensor is "
      "pinned it returns at once, and that tensor must be left alone until then, though it may be dropped.");
}

}  // namespace

void bind_devices(nb::module_& module) {
  bind_figures(module);
  bind_fallback(module);
  bind_streams(module);
  bind_pinned(module);
}

}  // namespace keyway::python
