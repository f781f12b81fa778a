# A plugin, a program and a Python program as a user of release 0.2.0 wrote them. The C++ is built twice, against that
# release's headers and against today's, and all of it runs on today's library. To keep these tests passing, change
# Keyway and never their sources.
file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/headers.tar.gz DESTINATION ${CMAKE_CURRENT_BINARY_DIR}/include)

keyway_add_plugin(two_current_plugin plugin.cpp)
add_executable(two_current_program program.cpp)
target_link_libraries(two_current_program PRIVATE keyway::keyway)

# These see none of today's headers. The linter reads each source once.
add_library(two_released_plugin MODULE plugin.cpp)
target_link_options(two_released_plugin PRIVATE LINKER:-z,nodelete)
add_executable(two_released_program program.cpp)
add_executable(two_released_binding binding.cpp)
foreach(target IN ITEMS two_released_plugin two_released_program two_released_binding)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/include)
  target_link_libraries(${target} PRIVATE $<LINK_ONLY:keyway>)
endforeach()
set_target_properties(two_released_plugin two_released_program PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

foreach(program IN ITEMS released current)
  add_dependencies(two_${program}_program keyway_backends)
  set_target_properties(two_${program}_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  foreach(plugin IN ITEMS released current)
    add_test(NAME "release 0.2.0: a program with ${program} headers runs a plugin with ${plugin} headers"
             COMMAND two_${program}_program $<TARGET_FILE:two_${plugin}_plugin>)
  endforeach()
endforeach()
add_test(NAME "release 0.2.0: its Python extension's calls release the GIL" COMMAND two_released_binding)
if(NOT CMAKE_CROSSCOMPILING)  # QEMU has no seccomp
  add_test(NAME "release 0.2.0: its binaries run without membarrier"
           COMMAND without_membarrier $<TARGET_FILE:two_released_program> $<TARGET_FILE:two_released_plugin>)
endif()

if(KEYWAY_PYTHON)
  add_test(NAME "release 0.2.0: a Python program runs"
           COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
                   ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/program.py $<TARGET_FILE:two_released_plugin>)
endif()
