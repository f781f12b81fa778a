# The readers and writers, which the tests also link.
add_library(keyway_formats STATIC files.cpp literal.cpp npy.cpp)
target_include_directories(keyway_formats PUBLIC .)
target_link_libraries(keyway_formats PUBLIC keyway::keyway PRIVATE absl::cleanup absl::strings)

# `keyway new` holds the example projects as strings.
file(GLOB templates CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/examples LIST_DIRECTORIES false
     ${PROJECT_SOURCE_DIR}/examples/new_*/*)
foreach(template IN LISTS templates)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/${template})
  file(READ ${PROJECT_SOURCE_DIR}/examples/${template} text)
  string(REGEX REPLACE "^new_(.*)/(.*)$" "\"\\1\", \"\\2\"" names ${template})
  string(APPEND rows "{${names}, R\"template(${text})template\"},\n")
endforeach()
file(CONFIGURE OUTPUT templates.inc CONTENT "@rows@" @ONLY)

add_executable(keyway_cli arguments.cpp call.cpp check.cpp listings.cpp main.cpp scaffold.cpp)
target_include_directories(keyway_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(keyway_cli PRIVATE keyway_formats CLI11::CLI11 absl::cleanup absl::str_format absl::strings)
target_compile_definitions(keyway_cli PRIVATE KEYWAY_VERSION="${PROJECT_VERSION}")
add_dependencies(keyway_cli keyway_backends)
if(KEYWAY_STATIC)
  target_link_libraries(keyway_cli PRIVATE keyway::cpu)
endif()
# CLI11 is large, and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O1)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(search_path $ORIGIN/${bin_to_lib} $ORIGIN/../lib)  # once installed, and in the build tree
list(REMOVE_DUPLICATES search_path)
set_target_properties(keyway_cli PROPERTIES OUTPUT_NAME keyway INSTALL_RPATH "${search_path}")
keyway_keep_search_path(keyway_cli)
install(TARGETS keyway_cli)
