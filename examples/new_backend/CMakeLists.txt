# cmake -B build && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type")
project(mychip_plugin LANGUAGES CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(keyway REQUIRED)
  enable_testing()
endif()

keyway_add_plugin(mychip_plugin plugin.cpp)
set_target_properties(mychip_plugin PROPERTIES OUTPUT_NAME mychip)

if(SKBUILD)  # pip is building a wheel
  install(TARGETS mychip_plugin DESTINATION mychip)
  install(FILES package.py DESTINATION mychip RENAME __init__.py)
else()
  keyway_add_test(mychip_test test.cpp PLUGINS mychip_plugin)
endif()
