// Streams and events, for work that a device does while the host goes on. docs/devices.md has the rules.
// They work on every device. Where the backend has no streams, Stream::create gives the default one, and where it has
// no events, recording one waits. A Device with no index means the calling thread's current one.
#pragma once

#include <keyway/tensor.h>

#include <optional>
#include <string_view>
#include <vector>

namespace keyway {

namespace detail {
struct StreamAccess;
}

// A point in a stream's work. Copies are the same event, and any thread may use it.
class KEYWAY_API Event {
 public:
  static constexpr std::string_view kTypeName = "keyway.Event";  // for Opaque<Event>

  // Whether all the work before it has ended.
  bool is_done() const;
  // Waits for that.
  void synchronize() const;
  // The device's time from `start` to this. It waits for both. An error unless both are timed and of one device.
  int64_t nanoseconds_since(const Event& start) const;

 private:
  friend class Stream;
  explicit Event(Ref<Counted> state) : state_(std::move(state)) {}

  Ref<Counted> state_;
};

// A queue of work on one device, which runs in order. Copies are the same stream, and any thread may use it.
class KEYWAY_API Stream {
 public:
  static constexpr std::string_view kTypeName = "keyway.Stream";  // for Opaque<Stream>

  // The one on which every thread begins.
  static Stream default_on(Device device);
  // One that no other Stream is using. It may be dropped at any time: its work goes on, and its tensors stay valid.
  static Stream create(Device device);
  // A stream that you made with the driver. It must outlive the tensors that belong to it.
  static Stream wrap(Device device, void* handle);

  Device device() const { return device_; }
  // The driver's own, such as a cudaStream_t or a cl_command_queue. Null if the backend has no streams.
  void* handle() const;

  // An event after the work queued so far. A timed one may cost more.
  Event record(bool timed = false) const;
  // Make later work on this stream wait for an event, or for the work queued so far on another stream. The host waits
  // only if that is of another backend.
  void wait(const Event& event) const;
  void wait(const Stream& other) const;
  // Waits for the work queued so far, and throws if any of it failed.
  void synchronize() const;

  // Whether it came from default_on. Unlike a comparison, this needs no backend.
  bool is_default() const { return !handle_; }
  friend bool operator==(const Stream& a, const Stream& b) {
    return a.device_ == b.device_ && a.handle() == b.handle();
  }

 private:
  friend struct detail::StreamAccess;
  Stream(Device device, std::optional<void*> handle, Ref<Counted> lease)
      : device_(device), handle_(handle), lease_(std::move(lease)) {}

  Device device_;
  std::optional<void*> handle_;  // the default stream's is looked up when it is needed
  Ref<Counted> lease_;           // of a created one; when it ends, Stream::create may give that stream again
};

// Where the calling thread's kernels, copies and allocations go on that device.
KEYWAY_API Stream current_stream(Device device);
// Makes `stream` the calling thread's on its device, and returns the one that was. The current device stays as it is.
KEYWAY_API Stream set_current_stream(Stream stream);

// The same until the end of the scope.
class [[nodiscard]] StreamGuard {
 public:
  explicit StreamGuard(const Stream& stream) : stream_(stream), previous_(set_current_stream(stream)) {}
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;
  ~StreamGuard() { set_current_stream(previous_); }

 private:
  Stream stream_;
  Stream previous_;
};

// A storage belongs to one stream, at first the one that was current when it was allocated, and its memory is used
// again in that stream's order. This makes `stream` wait for the work queued so far on that one, and gives it the
// storage. An error if the tensor is on another device, or its memory came from outside Keyway.
KEYWAY_API void hand_over(const Tensor& tensor, const Stream& stream);

// Waits for the work queued so far on all of a device's streams, and throws if any of it failed.
KEYWAY_API void synchronize(Device device);

namespace detail {

// Synchronizes every device on which there has been a tensor or a stream.
KEYWAY_API void synchronize_used_devices();
// Whether a timed event there costs the host no wait.
bool has_timed_events(Device device);
// The streams that the calling thread has made current, for another thread to take on.
std::vector<Stream> chosen_streams();

}  // namespace detail
}  // namespace keyway
