keyway_add_part(fallback
  BUILDS_ON keyway_ops
  USES absl::str_format absl::strings
  SOURCES
    src/cpu/cpu_fallback.cpp src/cpu/memory_groups.cpp src/cpu/round_trip.cpp src/cpu/stand_ins.cpp
    src/layers/autograd/backward.cpp src/layers/autograd/derivatives.cpp src/layers/autograd/forward.cpp
    src/layers/autograd/graph.cpp src/layers/named/named.cpp src/layers/trace/trace.cpp
  COLD
    src/conformance/check.cpp src/conformance/check_cases.cpp src/conformance/check_compare.cpp
    src/layers/trace/device_times.cpp src/layers/trace/trace_text.cpp src/layers/verify/verify.cpp)
