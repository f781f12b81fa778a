include(Catch)

# The tests check what the library does, so they are built for a short compile. Programs and libraries get the same kind of
# position-independent code, since otherwise they could not share a precompiled header.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0;-fPIC>")

# For sources whose tests depend on what the optimizer makes of Keyway's inline code.
function(keyway_optimize)
  if(CMAKE_BUILD_TYPE STREQUAL Release)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

add_library(lazy_driver STATIC support/lazy_driver.cpp)
target_include_directories(lazy_driver PUBLIC .)
target_link_libraries(lazy_driver PUBLIC keyway::keyway)
add_subdirectory(plugins)

add_library(test_support STATIC support/test.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC keyway::keyway Catch2::Catch2 Threads::Threads)
target_compile_definitions(test_support PUBLIC KEYWAY_TEST_PLUGINS="${CMAKE_CURRENT_BINARY_DIR}/plugins")
set(skipped 77)
target_compile_definitions(test_support PUBLIC KEYWAY_SKIPPED=${skipped})
add_dependencies(test_support test_plugins)
target_precompile_headers(test_support PRIVATE support/test.h)

function(keyway_use_test_support target)
  target_link_libraries(${target} PRIVATE test_support)
  target_precompile_headers(${target} REUSE_FROM test_support)
endfunction()

function(keyway_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 tests NO_BACKENDS PREFIX "")
  add_executable(${name} ${tests_UNPARSED_ARGUMENTS})
  keyway_use_test_support(${name})
  target_link_libraries(${name} PRIVATE Catch2::Catch2WithMain)
  if(NOT tests_NO_BACKENDS)
    add_dependencies(${name} keyway_backends cchip)
  endif()
  catch_discover_tests(${name} TEST_PREFIX "${tests_PREFIX}" PROPERTIES SKIP_RETURN_CODE ${skipped})
endfunction()

keyway_add_tests(ivalue_tests
  ivalue/allocator_test.cpp ivalue/dlpack_test.cpp ivalue/ivalue_test.cpp ivalue/numbers_test.cpp ivalue/tensor_test.cpp)
keyway_add_tests(dispatcher_tests
  dispatcher/boxing_test.cpp dispatcher/c_api_test.cpp dispatcher/conditional_test.cpp
  dispatcher/call_test.cpp dispatcher/dispatch_test.cpp dispatcher/library_test.cpp dispatcher/older_kernel_test.cpp
  dispatcher/plugin_test.cpp dispatcher/read_only_test.cpp dispatcher/schema_test.cpp dispatcher/signature_test.cpp)
# This one uses up the type ids.
keyway_add_tests(id_tests dispatcher/id_test.cpp)
keyway_add_tests(heap_tests dispatcher/allocation_test.cpp stress/faults_test.cpp support/heap.cpp)
keyway_add_tests(stress_tests stress/growth_test.cpp stress/limits_test.cpp stress/model_test.cpp)
keyway_add_tests(race_tests NO_BACKENDS PREFIX races. dispatcher/threads_test.cpp stress/races_test.cpp)
keyway_optimize(stress/races_test.cpp)
add_executable(without_membarrier support/without_membarrier.cpp)
add_dependencies(race_tests without_membarrier)
if(NOT CMAKE_CROSSCOMPILING)  # QEMU has no seccomp, by which that program forbids the call
  add_test(NAME "races.all of them pass without membarrier" COMMAND without_membarrier $<TARGET_FILE:race_tests>)
endif()
add_executable(exit_test stress/exit.cpp)
target_link_libraries(exit_test PRIVATE keyway::keyway Threads::Threads)
add_dependencies(exit_test keyway_backends)
add_test(NAME "the process exits cleanly with everything alive" COMMAND exit_test)
add_test(NAME "the first large call may come during exit" COMMAND exit_test late)
keyway_add_tests(ops_tests
  ops/elementwise_test.cpp ops/kinds_test.cpp ops/loops_test.cpp ops/meta_test.cpp
  ops/several_results_test.cpp ops/shape_rule_test.cpp ops/shapes_test.cpp ops/structured_test.cpp ops/supporting_test.cpp)

keyway_add_tests(device_tests
  devices/c_devices_test.cpp devices/capture_test.cpp devices/memory_test.cpp devices/pinned_test.cpp
  devices/reload_test.cpp devices/streams_test.cpp devices/transfer_test.cpp)
target_link_libraries(device_tests PRIVATE lazy_driver)

# Every backend's test program has these, and says what they run on.
add_library(kernel_tests OBJECT backends/copy_test.cpp backends/equal_test.cpp backends/float8_test.cpp
                                backends/gradient_test.cpp backends/pow_test.cpp backends/sparse_test.cpp)
keyway_use_test_support(kernel_tests)
keyway_add_tests(cpu_tests backends/cpu_loops_test.cpp backends/cpu_test.cpp backends/math_on_cpu.cpp backends/math_test.cpp)
target_link_libraries(cpu_tests PRIVATE kernel_tests)
# These test loops that are compiled into users' plugins, so they are vectorized as those are.
keyway_compile_as_plugin(cpu_tests)
set_target_properties(cpu_tests PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
keyway_optimize(backends/cpu_loops_test.cpp backends/math_on_cpu.cpp backends/math_test.cpp)
keyway_add_tests(guest_tests backends/cpu_guest_test.cpp)
target_link_libraries(guest_tests PRIVATE TBB::tbb)
if(KEYWAY_SANITIZE)
  target_compile_definitions(guest_tests PRIVATE KEYWAY_SANITIZED)
endif()
keyway_add_tests(npu_tests PREFIX fallback. fallback/fallback_target.cpp)
target_link_libraries(npu_tests PRIVATE kernel_tests)
keyway_add_tests(fallback_tests fallback/cpu_fallback_test.cpp fallback/fallback_property_test.cpp)
keyway_add_tests(layer_tests
  layers/autograd_test.cpp layers/compare_test.cpp layers/declared_derivative_test.cpp layers/named_test.cpp
  layers/second_derivative_test.cpp layers/trace_test.cpp layers/verify_test.cpp)
target_link_libraries(layer_tests PRIVATE lazy_driver)
keyway_add_tests(check_tests
  check/backend_bugs_test.cpp check/kit_test.cpp check/operator_bugs_test.cpp check/rule_bugs_test.cpp
  check/runtime_bugs_test.cpp)
target_link_libraries(check_tests PRIVATE lazy_driver)
# The simulator needs only the toolkit's headers.
if(KEYWAY_CUDA)
  find_package(CUDAToolkit ${KEYWAY_OLDEST_CUDA} QUIET)
endif()
if(KEYWAY_CUDA AND CUDAToolkit_FOUND)
  add_subdirectory(backends/cuda)
endif()

# The shell cannot start a program of another architecture by itself.
set(command $<TARGET_FILE:keyway_cli>)
if(CMAKE_CROSSCOMPILING)
  set(command ${CMAKE_CURRENT_BINARY_DIR}/emulated_keyway)
  file(GENERATE OUTPUT ${command} CONTENT "#!/bin/sh\nexec ${CMAKE_CROSSCOMPILING_EMULATOR} '$<TARGET_FILE:keyway_cli>' \"$@\"\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endif()
keyway_add_tests(cli_tests cli/command_test.cpp cli/literal_test.cpp cli/npy_test.cpp docs/docs_test.cpp)
target_link_libraries(cli_tests PRIVATE keyway_formats)
target_compile_definitions(cli_tests PRIVATE KEYWAY_COMMAND="${command}"
                                             KEYWAY_SOURCE="${PROJECT_SOURCE_DIR}")
add_dependencies(cli_tests keyway_cli)

if(TARGET keyway_opencl)
  keyway_add_tests(opencl_tests PREFIX OpenCL. backends/opencl_test.cpp)
  target_link_libraries(opencl_tests PRIVATE kernel_tests OpenCL::OpenCL)
  target_compile_definitions(opencl_tests PRIVATE CL_TARGET_OPENCL_VERSION=120
                                                  KEYWAY_COMMAND="$<TARGET_FILE:keyway_cli>")
  add_dependencies(opencl_tests keyway_cli)
endif()

if(KEYWAY_PYTHON)
  add_subdirectory(python)
endif()
add_subdirectory(fuzz)
add_subdirectory(release/0.1.0)
add_subdirectory(release/0.2.0)
if(NOT KEYWAY_SANITIZE)
  keyway_add_tests(lock_tests dispatcher/locks_test.cpp)  # a sanitizer replaces the same functions
  target_link_libraries(lock_tests PRIVATE lazy_driver)
endif()
if(NOT KEYWAY_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(compile)
  add_subdirectory(package)
endif()

if(EXISTS ${KEYWAY_PEERS}/include/torch AND TARGET keyway_pytorch_extensions)
  add_subdirectory(bridges)
endif()
if(EXISTS ${KEYWAY_PEERS}/lib/libtorch_cpu.so AND NOT KEYWAY_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_executable(pytorch_exchange ivalue/pytorch_exchange.cpp)
  keyway_link_pytorch(pytorch_exchange)
  target_link_libraries(pytorch_exchange PRIVATE keyway::keyway)
  add_test(NAME "DLPack exchanges tensors with PyTorch" COMMAND pytorch_exchange)
endif()
