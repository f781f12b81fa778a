keyway_add_part(ivalue
  USES absl::hash absl::strings
  SOURCES
    src/base/dims.cpp src/base/dtype.cpp src/base/error.cpp src/base/scalar.cpp
    src/boxing/ivalue.cpp
    src/tensor/exports.cpp src/tensor/host_memory.cpp src/tensor/storage.cpp src/tensor/tensor.cpp
  TOGETHER
    src/boxing/ivalue_text.cpp
    src/device/addresses.cpp src/device/allocator.cpp src/device/copies.cpp src/device/current.cpp
    src/device/device_info.cpp src/device/device_state.cpp src/device/pinned.cpp
    src/device/queues.cpp src/device/runtime.cpp src/device/streams.cpp
    src/ids/device.cpp src/ids/id_table.cpp src/ids/type_id.cpp)
