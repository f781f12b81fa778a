# It needs no PyTorch to build: it finds PyTorch's functions in the process that loads it.
keyway_add_backend(keyway_pytorch OPTIONAL kernels.cpp loaded_torch.cpp plugin.cpp signature.cpp stable_abi.cpp
                                           stable_values.cpp tensors.cpp)
target_link_libraries(keyway_pytorch PRIVATE absl::cleanup absl::inlined_vector ${CMAKE_DL_LIBS})
target_include_directories(keyway INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
install(DIRECTORY include/ TYPE INCLUDE)

find_package(Eigen3 CONFIG QUIET)
if(Eigen3_FOUND AND NOT KEYWAY_STATIC)
  add_subdirectory(extensions)
endif()
