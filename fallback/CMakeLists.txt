keyway_add_part(fallback
  BUILDS_ON keyway_ops
  USES absl::cleanup absl::str_format absl::strings
  SOURCES
    src/layers/autograd/derivatives.cpp src/layers/trace/trace.cpp
  TOGETHER
    src/cpu/cpu_fallback.cpp src/cpu/memory_groups.cpp src/cpu/round_trip.cpp src/cpu/stand_ins.cpp
    src/layers/autograd/backward.cpp src/layers/autograd/forward.cpp src/layers/autograd/graph.cpp
    src/layers/named/named.cpp
  COLD
    src/conformance/builtin_cases.cpp src/conformance/builtins.cpp src/conformance/check.cpp src/conformance/checker.cpp
    src/conformance/device_functions.cpp src/conformance/differences.cpp src/conformance/large_tensors.cpp
    src/conformance/limit_cases.cpp src/conformance/report.cpp src/conformance/samples.cpp src/conformance/trial.cpp
    src/conformance/variants.cpp
    src/testing/compare.cpp src/testing/inputs.cpp
    src/layers/trace/device_times.cpp src/layers/trace/trace_text.cpp src/layers/verify/verify.cpp)
