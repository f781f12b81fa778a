# Also a project of its own: cmake -S examples/llm_ops -B DIR -D CMAKE_PREFIX_PATH=<where Keyway is installed>
cmake_minimum_required(VERSION 3.25)
project(llm_ops LANGUAGES CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(keyway REQUIRED)
  enable_testing()
endif()
find_package(Catch2 REQUIRED)

keyway_add_plugin(llm plugin.cpp quantize.cpp rms_norm.cpp)

add_executable(llm_test test.cpp)
target_link_libraries(llm_test PRIVATE keyway::keyway Catch2::Catch2WithMain)
target_compile_definitions(llm_test PRIVATE KEYWAY_PLUGIN_FILE="$<TARGET_FILE:llm>")
add_dependencies(llm_test llm)
add_test(NAME llm_test COMMAND llm_test)
