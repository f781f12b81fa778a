keyway_add_part(dispatcher
  BUILDS_ON keyway_ivalue
  USES absl::cleanup absl::strings Threads::Threads
  SOURCES
    src/call/arguments.cpp src/call/boxed_call.cpp src/call/conditions.cpp src/call/general_path.cpp
    src/call/marks.cpp src/call/operator_handle.cpp src/call/overloads.cpp src/call/thread_state.cpp
  TOGETHER
    src/c_api/c_backends.cpp src/c_api/c_calls.cpp src/c_api/c_devices.cpp src/c_api/c_errors.cpp src/c_api/c_values.cpp
    src/call/abi1_kernels.cpp src/call/conversions.cpp src/call/earlier_releases.cpp src/call/heavy_fence.cpp
    src/call/refusal.cpp
    src/registry/catalog.cpp src/registry/entry.cpp src/registry/kernel_record.cpp src/registry/lookup.cpp
    src/registry/name_index.cpp src/registry/older_kernels.cpp src/registry/registry.cpp src/registry/tables.cpp
    src/schema/schema.cpp
  COLD
    src/c_api/c_library.cpp
    src/call/explain.cpp
    src/plugin/plugin.cpp src/plugin/plugin_info.cpp
    src/registry/errors.cpp src/registry/library.cpp
    src/schema/schema_defaults.cpp src/schema/schema_parser.cpp)

# The registry is what changes the table of ids.
target_include_directories(keyway_dispatcher PRIVATE ../ivalue/src)

if(KEYWAY_STATIC)
  target_sources(keyway_dispatcher PRIVATE src/plugin/linked_plugins.cpp)
else()
  target_sources(keyway_dispatcher PRIVATE src/plugin/shared_object.cpp)
  target_link_libraries(keyway_dispatcher PRIVATE ${CMAKE_DL_LIBS})
endif()
