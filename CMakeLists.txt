cmake_minimum_required(VERSION 3.25)
project(keyway VERSION 0.1.0 DESCRIPTION "An operator dispatcher with pluggable backends" LANGUAGES CXX)

option(KEYWAY_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(KEYWAY_CLI "Build the keyway command, which the tests need" ${PROJECT_IS_TOP_LEVEL})
option(KEYWAY_CUDA "Build the CUDA plugin, if there is a CUDA toolkit" ON)
option(KEYWAY_ABI "Build what the comparison with the ABI baseline needs, even without the tests" OFF)
option(KEYWAY_BENCH "Build the benchmark" OFF)

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/cuda.cmake)
include(cmake/keyway-plugin.cmake)

find_package(absl REQUIRED)
find_package(Threads REQUIRED)

# One folder of libkeyway. It sees the public headers of the folder that it builds on, and of none after it.
function(keyway_add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "BUILDS_ON" "SOURCES;USES")
  add_library(keyway_${name} OBJECT ${part_SOURCES})
  target_include_directories(keyway_${name} PUBLIC include PRIVATE src)
  target_link_libraries(keyway_${name} PUBLIC ${part_BUILDS_ON} PRIVATE ${part_USES})
  target_link_libraries(keyway PRIVATE keyway_${name})
  target_include_directories(keyway PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  install(DIRECTORY include/ TYPE INCLUDE)
endfunction()

add_library(keyway SHARED builtins.cpp)
target_include_directories(keyway PRIVATE ivalue/src dispatcher/src)
add_library(keyway::keyway ALIAS keyway)
target_compile_features(keyway PUBLIC cxx_std_20)
target_link_options(keyway PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/libkeyway.map
                                   LINKER:-Bsymbolic-functions,-z,nodelete)
if(NOT KEYWAY_SANITIZE)  # whose runtime is in the program
  target_link_options(keyway PRIVATE LINKER:-z,defs)
endif()
set_target_properties(keyway PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1
                                        LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/libkeyway.map)

keyway_keep_search_path(keyway)

add_subdirectory(ivalue)
add_subdirectory(dispatcher)
add_subdirectory(ops)
add_subdirectory(fallback)

# A plugin that load_default_plugins() finds, in the build tree and once installed.
function(keyway_add_backend name)
  keyway_add_plugin(${name} ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/keyway
                                           INSTALL_RPATH $ORIGIN/..)
  keyway_keep_search_path(${name})
  install(TARGETS ${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/keyway)
  add_dependencies(keyway_backends ${name})
endfunction()

add_custom_target(keyway_backends)
add_subdirectory(backends/cpu)
# <keyway/cuda.h> needs no toolkit.
target_include_directories(keyway INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/backends/cuda/include>)
install(DIRECTORY backends/cuda/include/ TYPE INCLUDE)
if(KEYWAY_HAS_CUDA)
  add_subdirectory(backends/cuda)
endif()
if(KEYWAY_CLI)
  add_subdirectory(cli)
endif()
include(cmake/package.cmake)

set(KEYWAY_PEERS "" CACHE PATH "A conda environment with pytorch-cpu, numpy and apache-tvm-ffi, for the benchmark and one test")
function(keyway_link_pytorch name)
  target_include_directories(${name} SYSTEM PRIVATE ${KEYWAY_PEERS}/include)
  target_link_directories(${name} PRIVATE ${KEYWAY_PEERS}/lib)
  target_link_libraries(${name} PRIVATE torch_cpu c10)
endfunction()

if(KEYWAY_TESTS OR KEYWAY_ABI)
  add_subdirectory(tests/abi)
endif()
if(KEYWAY_TESTS)
  enable_language(C)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(KEYWAY_BENCH)
  add_subdirectory(bench)
endif()
