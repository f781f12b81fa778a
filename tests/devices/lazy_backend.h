// The backend "lazy", over a LazyDriver, for the length of a test.
#pragma once

#include <keyway/cpu_fallback.h>
#include <keyway/streams.h>

#include <algorithm>

#include "support/lazy_driver.h"
#include "support/test.h"

inline void without_events(kw::DeviceRuntime& runtime) {
  runtime.record_event = nullptr;
  runtime.wait_event = nullptr;
  runtime.event_is_done = nullptr;
  runtime.destroy_event = nullptr;
  runtime.elapsed_ns = nullptr;
}

struct LazyBackend : LazyDriver {
  // `change` may take functions away.
  explicit LazyBackend(kw::FunctionRef<void(kw::DeviceRuntime&)> change = [](kw::DeviceRuntime&) {}) {
    load_cpu();
    kw::DeviceRuntime functions = runtime();
    change(functions);
    id = lib->backend("lazy", functions);
    kw::register_cpu_fallback(*lib, id);
    kw::reset_fallback(id);
  }

  // Queues work that sets every element of a dense float32 tensor. As a real kernel, it does not keep the tensor alive.
  void fill_later(const Tensor& tensor, float value) {
    launch(tensor.device(), [this, place = kw::place_of(tensor), count = tensor.numel(), value] {
      std::fill_n(reinterpret_cast<float*>(bytes_at(place)), count, value);
    });
  }

  std::unique_ptr<kw::Library> lib = std::make_unique<kw::Library>("lazy");
  kw::TensorTypeId id;
};
