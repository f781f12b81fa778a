# What find_package(keyway) and pkg-config read, and the tarball that `cpack` makes.
include(CMakePackageConfigHelpers)

# A shared build's own tree has the package too.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/keyway)
set(built_package ${PROJECT_BINARY_DIR}/lib/cmake/keyway)
if(SKBUILD)
  set(one_name LIBRARY NAMELINK_SKIP)
endif()
install(TARGETS keyway EXPORT keyway-targets ${one_name} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT keyway-targets NAMESPACE keyway:: DESTINATION ${package_folder})
if(NOT KEYWAY_STATIC)
  export(EXPORT keyway-targets NAMESPACE keyway:: FILE ${built_package}/keyway-targets.cmake)
endif()
write_basic_package_version_file(${built_package}/keyway-config-version.cmake COMPATIBILITY AnyNewerVersion)
set(static_package 0)
if(KEYWAY_STATIC)
  set(static_package 1)
endif()
configure_file(cmake/keyway-config.cmake.in ${built_package}/keyway-config.cmake @ONLY)
install(FILES ${built_package}/keyway-config.cmake ${built_package}/keyway-config-version.cmake
        DESTINATION ${package_folder})
foreach(file IN ITEMS keyway-cuda.cmake keyway-plugin.cmake keyway-test.cmake linked_plugin.cpp load_test_plugins.cpp
                      plugin.map)
  configure_file(cmake/${file} ${built_package}/${file} COPYONLY)
  install(FILES cmake/${file} DESTINATION ${package_folder})
endforeach()

file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/keyway.pc.in keyway.pc @ONLY)
# A static build's plugins need keyway_add_plugin, and a wheel has no libkeyway.so for the linker to find.
if(NOT KEYWAY_STATIC AND NOT SKBUILD)
  install(FILES ${PROJECT_BINARY_DIR}/keyway.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  install(FILES README.md TYPE DOC)
  install(DIRECTORY docs TYPE DOC PATTERN site EXCLUDE)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_FILE_NAME keyway-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()
