# Also a project of its own: cmake -S examples/opencl_matmul -B DIR -D CMAKE_PREFIX_PATH=<where Keyway is installed>
cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type")
project(opencl_matmul LANGUAGES CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(keyway REQUIRED)
endif()
find_package(CLBlast REQUIRED)

keyway_add_plugin(opencl_matmul plugin.cpp)
target_compile_definitions(opencl_matmul PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(opencl_matmul PRIVATE clblast)
