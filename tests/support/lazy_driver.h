// A driver for test backends, with two devices whose buffers are numbered from 0. Queued work runs as late as the rules
// allow, when the host or another stream waits for it. So a missing wait gives a wrong value, and a buffer that is
// released too early is missing. One thread at a time may use it.
#pragma once

#include <keyway/device_runtime.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

struct LazyDriver {
  struct Stream {
    std::deque<std::function<void()>> waiting;
    size_t queued = 0;  // ever
    bool failed = false;
  };
  struct Event {
    Stream* stream;
    size_t after;  // this many of its stream's commands
    std::shared_ptr<int64_t> time;
  };

  // With every function that a DeviceRuntime can have for such a driver, and the cache.
  keyway::DeviceRuntime runtime();

  // Queues `work` on the current stream of that device.
  static void launch(keyway::Device device, std::function<void()> work);
  // The host's address of a place, for work that is running.
  std::byte* bytes_at(keyway::Place place);

  std::map<void*, std::vector<std::byte>> buffers;
  size_t buffers_made = 0;
  size_t capacity = size_t{1} << 30U;  // of both devices together
  int64_t transfers = 0;
  int64_t bytes_moved = 0;
  int64_t host_waits = 0;
  int64_t live_streams = 0;
  int64_t live_events = 0;
  bool destroyed = false;
};
