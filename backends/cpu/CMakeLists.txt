keyway_add_backend(keyway_cpu arithmetic.cpp plugin.cpp pow/scalar_exponent.cpp sum.cpp threads.cpp
                              vector_convert.cpp vector_kernels.cpp vector_sum.cpp)
target_link_libraries(keyway_cpu PRIVATE TBB::tbb hwy::hwy absl::strings)
# Highway includes a file again for each instruction set, by a path that must be searchable.
target_include_directories(keyway_cpu PRIVATE .)
