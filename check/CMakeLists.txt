keyway_add_part(check
  BUILDS_ON keyway_layers
  USES absl::cleanup absl::str_format absl::strings
  COLD
    src/compare/layer.cpp src/conformance/batches.cpp
    src/conformance/builtin_cases.cpp src/conformance/builtins.cpp src/conformance/check.cpp src/conformance/checker.cpp
    src/conformance/device_functions.cpp src/conformance/differences.cpp src/conformance/large_tensors.cpp
    src/conformance/limit_cases.cpp src/conformance/report.cpp src/conformance/samples.cpp src/conformance/trial.cpp
    src/conformance/variants.cpp
    src/testing/compare.cpp src/testing/inputs.cpp)

# The check lists and runs kernels as explain does, copies arguments as the fallback does, and calls derivatives as
# autograd does.
target_include_directories(keyway_check PRIVATE ../fallback/src ../layers/src)
target_sources(keyway_check PRIVATE src/conformance/chosen_kernel.cpp)
set_source_files_properties(src/conformance/chosen_kernel.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>
                            INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/ivalue/src;${PROJECT_SOURCE_DIR}/dispatcher/src")
