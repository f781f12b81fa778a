# Eigen chooses its instructions as it is compiled, so on x86 there is a matrix product for each set. The baseline's
# comes first, so that the linker takes its copy of any function of the standard library's that both have.
set(products baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  list(APPEND products avx2)
endif()
keyway_add_backend(keyway_pytorch_extensions OPTIONAL
  aten_arithmetic.cpp aten_memory.cpp extension.cpp host_abi.cpp host_calls.cpp host_streams.cpp host_tensors.cpp
  library_copy.cpp loader.cpp ../stable_abi.cpp ../stable_values.cpp)
target_include_directories(keyway_pytorch_extensions PRIVATE .. ${PROJECT_SOURCE_DIR}/dispatcher/src)
target_link_libraries(keyway_pytorch_extensions PRIVATE absl::cleanup absl::inlined_vector absl::strings ${CMAKE_DL_LIBS})
foreach(set IN LISTS products)
  add_library(keyway_product_${set} OBJECT matrix_product.cpp)
  set_target_properties(keyway_product_${set} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(keyway_product_${set} PRIVATE KEYWAY_SET=${set} Eigen=eigen_${set} EIGEN_MPL2_ONLY)
  target_link_libraries(keyway_product_${set} PRIVATE Eigen3::Eigen)
  target_link_libraries(keyway_pytorch_extensions PRIVATE $<TARGET_OBJECTS:keyway_product_${set}>)
  add_dependencies(keyway_pytorch_extensions keyway_product_${set})
endforeach()
if(TARGET keyway_product_avx2)
  target_compile_options(keyway_product_avx2 PRIVATE -mavx2 -mfma)
endif()
