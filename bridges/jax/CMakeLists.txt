# It needs no JAX to build, and serves only the Python package.
keyway_add_backend(keyway_jax OPTIONAL buffers.cpp call_text.cpp plugin.cpp)
target_link_libraries(keyway_jax PRIVATE absl::inlined_vector absl::strings)
