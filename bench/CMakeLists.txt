# One program for each side. run.py runs them in turn and compares.
find_package(benchmark REQUIRED)

add_custom_target(keyway_bench)
add_dependencies(keyway_bench keyway_cli)
function(keyway_add_side name)
  add_executable(bench_${name} ${ARGN})
  target_link_libraries(bench_${name} PRIVATE benchmark::benchmark)
  add_dependencies(keyway_bench bench_${name})
endfunction()

keyway_add_side(keyway keyway_calls.cpp keyway_side.cpp)
target_link_libraries(bench_keyway PRIVATE keyway::keyway)
add_dependencies(bench_keyway keyway_backends)
keyway_add_side(floor floor_side.cpp)

if(EXISTS ${KEYWAY_PEERS}/lib/libtorch_cpu.so)
  keyway_add_side(pytorch EXCLUDE_FROM_ALL pytorch_calls.cpp pytorch_side.cpp)
  keyway_link_pytorch(bench_pytorch)
endif()

file(GLOB tvm_ffi ${KEYWAY_PEERS}/lib/python3*/site-packages/tvm_ffi)
if(KEYWAY_PEERS AND tvm_ffi)
  list(GET tvm_ffi 0 tvm_ffi)
  keyway_add_side(tvm EXCLUDE_FROM_ALL tvm_side.cpp)
  target_include_directories(bench_tvm SYSTEM PRIVATE ${tvm_ffi}/include)
  target_link_libraries(bench_tvm PRIVATE ${tvm_ffi}/lib/libtvm_ffi.so)
endif()

if(TARGET keyway_cuda)
  add_executable(bench_cuda cuda_side.cpp)
  target_link_libraries(bench_cuda PRIVATE keyway::keyway benchmark::benchmark CUDA::cudart_static)
  add_dependencies(bench_cuda keyway_backends)
endif()
