# keyway_add_test(name sources... [PLUGINS targets...]) builds a Catch2 program, and registers it with CTest. Before its first
# test, the program loads the default plugins and then those targets, which come from keyway_add_plugin.
function(keyway_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" PLUGINS)
  find_package(Catch2 REQUIRED)
  add_executable(${name} ${test_UNPARSED_ARGUMENTS} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/load_test_plugins.cpp)
  target_link_libraries(${name} PRIVATE keyway::keyway Catch2::Catch2WithMain)

  set(paths "")
  get_target_property(keyway_type keyway::keyway TYPE)
  if(keyway_type STREQUAL STATIC_LIBRARY)
    target_link_libraries(${name} PRIVATE keyway::cpu ${test_PLUGINS})
  else()
    foreach(plugin IN LISTS test_PLUGINS)
      add_dependencies(${name} ${plugin})
      string(APPEND paths "R\"keyway_path($<TARGET_FILE:${plugin}>)keyway_path\",\n")
    endforeach()
  endif()
  # In a file of raw strings, so that a path may hold any character.
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.plugins/$<CONFIG>)
  file(GENERATE OUTPUT ${folder}/keyway_test_plugins.inc CONTENT "${paths}")
  target_include_directories(${name} PRIVATE ${folder})
  add_test(NAME ${name} COMMAND ${name})
endfunction()
