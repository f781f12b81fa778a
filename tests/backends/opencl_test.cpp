// The OpenCL plugin on PoCL, a real driver with two asynchronous devices.
#include <CL/cl.h>
#include <keyway/buffer.h>
#include <keyway/check.h>
#include <keyway/cpu_fallback.h>
#include <keyway/device_info.h>
#include <keyway/pinned.h>
#include <keyway/shapes.h>
#include <keyway/streams.h>
#include <keyway/trace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/target.h"
#include "support/command.h"

namespace {

void load_opencl() {
  setenv("POCL_DEVICES", "pthread pthread", 1);
  setenv("OCL_ICD_VENDORS", "pocl.icd", 1);  // and no other driver
  load_cpu();
  kw::load_plugin("opencl");
}

// Holds back the work that is queued on a stream after it, until it is opened.
class Gate {
 public:
  explicit Gate(const kw::Stream& stream) {
    auto* queue = static_cast<cl_command_queue>(stream.handle());
    cl_context context = nullptr;
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(void*), static_cast<void*>(&context), nullptr);
    event_ = clCreateUserEvent(context, nullptr);
    REQUIRE(clEnqueueBarrierWithWaitList(queue, 1, &event_, &barrier_) == CL_SUCCESS);
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    open();
    clReleaseEvent(event_);
    clReleaseEvent(barrier_);
  }

  // With an error, the work behind it fails.
  void open(cl_int status = CL_COMPLETE) const { clSetUserEventStatus(event_, status); }

 private:
  cl_event event_;
  cl_event barrier_ = nullptr;  // PoCL 3.1 aborts when a command fails whose event nobody holds
};

Tensor filled(kw::Device device, float value) { return kw::fill_(on(device, {1000}), value); }
bool is_all(const Tensor& tensor, double value) { return values_of(tensor) == Doubles(1000, value); }

}  // namespace

void for_each_target(kw::FunctionRef<void(const Target&)> body) {
  load_opencl();
  body({.device = "opencl:1", .pow_ulps = 1});
  kw::synchronize("opencl:1");
}

TEST_CASE("the first device passes the check too") {
  load_opencl();
  kw::testing::assert_checks("opencl:0");
}

TEST_CASE("the device's own dtypes stay on it and the others fall back") {
  load_opencl();
  const kw::TensorTypeId id = kw::find_type_id("OpenCL");
  kw::reset_fallback(id);
  for (const DType dtype : arithmetic_dtypes()) {
    if (!kw::device_dtypes("opencl").has(dtype)) continue;
    const Tensor matrix = kw::to(counting({4, 6}, dtype), kw::Device("opencl"));
    const Tensor strided = kw::slice(matrix, 1, 0, {}, 2);
    kw::fill_(strided, 1);
    kw::copy_(strided, kw::select(kw::to(strided, DType::Float64), 0, 0));
    CHECK(kw::equal(kw::square(strided), kw::pow(strided, kw::select(strided, 0, 0))));
    CHECK(values_of(strided) == Doubles(12, 1));
  }
  CHECK(kw::fallback_counts(id).empty());
  CHECK(kw::device_dtypes("opencl").has(DType::Float64));
  CHECK(values_of(kw::square(kw::to(counting({3}, DType::Float16), kw::Device("opencl")))) == Doubles{0, 1, 4});
  CHECK(kw::fallback_counts(id).size() == 1);
}

TEST_CASE("work is queued and the host goes on") {
  load_opencl();
  const Tensor x = filled("opencl", 2);
  const kw::Stream stream = kw::current_stream("opencl");
  const Gate gate(stream);
  const Tensor y = kw::pow(kw::square(x), 3);
  const kw::Event done = stream.record();
  CHECK(values_of(kw::square(counting({3}))) == Doubles{0, 1, 4});
  CHECK(is_all(filled("opencl:1", 5), 5));
  CHECK(!done.is_done());
  gate.open();
  done.synchronize();
  CHECK(done.is_done());
  CHECK(is_all(y, 64));
}

TEST_CASE("copies from the host and to pinned memory return while the queue is held back") {
  load_opencl();
  const Gate gate(kw::current_stream("opencl"));
  const Tensor zeros = kw::zeros({1000}, kw::Device("opencl"));
  const Tensor sent = kw::to(filled("cpu", 3), kw::Device("opencl"));
  const Tensor host = kw::empty_pinned({1000}, DType::Float32, "opencl");
  const kw::Event done = kw::copy_async(host, sent);
  CHECK_FALSE(done.is_done());
  gate.open();
  done.synchronize();
  CHECK(is_all(host, 3));
  CHECK(is_all(zeros, 0));
}

TEST_CASE("streams run apart until one is made to wait") {
  load_opencl();
  const Tensor x = filled("opencl", 2);
  kw::synchronize("opencl");
  const kw::Stream other = kw::Stream::create("opencl");
  const Gate gate(kw::current_stream("opencl"));
  kw::square_(x);
  const kw::StreamGuard guard(other);
  CHECK(is_all(x, 2));
  kw::hand_over(x, other);
  const Tensor y = kw::square(x);
  CHECK(!other.record().is_done());
  gate.open();
  CHECK(is_all(y, 16));
}

TEST_CASE("a copy between devices waits for its source and holds back the next write") {
  load_opencl();
  const Tensor from = filled("opencl:0", 2);
  const Gate source(kw::current_stream("opencl:0"));
  const Gate target(kw::current_stream("opencl:1"));
  kw::square_(from);
  const Tensor to = kw::to(from, kw::Device("opencl:1"));
  kw::fill_(from, 0);
  source.open();
  CHECK(!kw::current_stream("opencl:0").record().is_done());
  target.open();
  CHECK(is_all(to, 4));
  CHECK(is_all(from, 0));
}

TEST_CASE("a deferred error reaches the caller and the device works again") {
  load_opencl();
  const Tensor x = filled("opencl", 2);
  const auto fail_a_square = [&] {
    kw::synchronize("opencl");
    const Gate gate(kw::current_stream("opencl"));
    Tensor y = kw::square(x);
    gate.open(CL_OUT_OF_RESOURCES);
    return y;
  };
  fail_a_square();
  KEYWAY_REFUSES(kw::synchronize("opencl"), Backend, "work that was queued earlier");
  KEYWAY_REFUSES(values_of(fail_a_square()), Backend, "work that was queued earlier");
  CHECK(is_all(kw::square(x), 4));
}

TEST_CASE("memory is reused but not by a stream that could overtake its work") {
  load_opencl();
  const kw::Stream other = kw::Stream::create("opencl");
  const Gate gate(kw::current_stream("opencl"));
  Tensor temporary = filled("opencl", 3);
  const void* buffer = kw::place_of(temporary).handle;
  const Tensor nine = kw::square(temporary);
  temporary = Tensor();
  {
    const kw::StreamGuard guard(other);
    const Tensor overtaking = filled("opencl", 5);
    CHECK(kw::place_of(overtaking).handle != buffer);
    CHECK(is_all(overtaking, 5));
  }
  const Tensor later = filled("opencl", 7);
  CHECK(kw::place_of(later).handle == buffer);
  gate.open();
  CHECK(is_all(nine, 9));
  CHECK(is_all(later, 7));
}

TEST_CASE("too much memory is an error and the next call works") {
  load_opencl();
  KEYWAY_REFUSES(on("opencl", {int64_t{1} << 44U}), OutOfMemory, "opencl:0");
  CHECK(is_all(filled("opencl", 1), 1));
}

TEST_CASE("a trace has the device's times in the order of its stream") {
  load_opencl();
  const Tensor x = kw::fill_(on("opencl", {1 << 18}), 2);
  const kw::Trace trace;
  kw::to(kw::pow(x, 2.5), kw::Device());
  const std::vector<kw::DeviceSpan> spans = trace.device_spans();
  REQUIRE(spans.size() == 2);
  CHECK((spans[0].op == "core::pow.Tensor_Scalar" && spans[0].duration_ns > 0));
  CHECK((spans[1].op == "core::to" && spans[1].start_ns >= spans[0].start_ns + spans[0].duration_ns));
}

TEST_CASE("the command loads the plugin only by name and lists its devices") {
  load_opencl();
  const Shell shell;
  CHECK(!contains(shell.output("keyway devices"), "opencl"));
  const std::string devices = shell.output("mkdir opencl; keyway --plugin opencl devices");
  CHECK((contains(devices, "\nopencl:1  pthread") && contains(devices, "all but float16, bfloat16, complex64")));
  CHECK(shell.output("keyway --plugin opencl call square '[3]' --device opencl:1") == "int64[1] on opencl:1\n[9]\n");
  shell.check_fails("keyway --plugin opencl call square 3 --device opencl:2", 1, "no device opencl:2");

  const ScopedVariable no_driver("OCL_ICD_VENDORS", shell / "opencl");
  CHECK(contains(shell.output("keyway --plugin opencl devices"), "no OpenCL platform"));
  shell.check_fails("keyway --plugin opencl call square 3 --device opencl", 1, "no OpenCL platform");
}

TEST_CASE("the command compares a device's call with the CPU's") {
  load_opencl();
  const auto result = Shell().run("keyway --plugin opencl --with Compare call square '[3]' --device opencl");
  CHECK(result.status == 0);
  CHECK(contains(result.err, "0 of 1 calls differed"));
}

TEST_CASE("the cache is emptied before the device is asked for more than it has") {
  setenv("POCL_MEMORY_LIMIT", "1", 1);  // in GiB
  load_opencl();
  const int64_t capacity = kw::device_info("opencl:0").memory_bytes;
  REQUIRE(capacity <= int64_t{1} << 30U);
  for (int64_t bytes = capacity / 4; bytes > capacity / 50; bytes -= bytes / 7) {
    kw::fill_(kw::slice(on("opencl:0", {bytes / 4}), 0, 0, 1), 1);
    CHECK(kw::memory_stats("opencl:0").cached_bytes <= capacity);
  }
  CHECK(kw::memory_stats("opencl:0").retries > 0);
}

TEST_CASE("a child of fork gets an error and does not hang") {
  load_opencl();
  Tensor x = filled("opencl:0", 2);
  const kw::Event event = kw::current_stream("opencl:0").record();
  if (fork() == 0) {
    alarm(60);
    const auto refused = [](kw::FunctionRef<void()> work) {
      return message_of(work).find("fork") != std::string::npos;
    };
    const bool right = refused([&] { kw::square(x); }) && refused([&] { values_of(x); }) &&
                       refused([&] { event.synchronize(); }) && refused([] { kw::synchronize("opencl:0"); });
    x = {};
    _exit(right ? 0 : 1);
  }
  int status = -1;
  wait(&status);
  CHECK((status == 0 && is_all(x, 2)));
}
