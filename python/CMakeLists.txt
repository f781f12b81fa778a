# The extension, and the package around it. In the build tree the package is python/keyway.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# With link-time optimization, a [[gnu::flatten]] function takes in all that it calls, from every file. Large functions
# that it seldom needs are therefore [[gnu::noinline]]. Without that, linking takes minutes.
nanobind_add_module(keyway_python NB_STATIC NOMINSIZE LTO NB_SUPPRESS_WARNINGS
  src/arguments.cpp src/call_streams.cpp src/checks.cpp src/devices.cpp src/dlpack_export.cpp src/dlpack_import.cpp
  src/errors.cpp src/guards.cpp src/interpreter.cpp src/last_choice.cpp src/model_calls.cpp src/module.cpp
  src/numpy_arrays.cpp src/operator_object.cpp
  src/python_kernels.cpp src/registrations.cpp src/results.cpp src/small_types.cpp src/symbolic.cpp
  src/tensor_object.cpp src/torch_entry.cpp src/torch_recorder.cpp src/torch_tensors.cpp)
# Its warnings are not ours to mend.
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(keyway_python PRIVATE keyway::keyway absl::cleanup absl::hash absl::inlined_vector)
target_include_directories(keyway_python PRIVATE ../dispatcher/src)
target_include_directories(keyway_python SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS} ${KEYWAY_DLPACK_INCLUDE_DIR})
target_compile_definitions(keyway_python PRIVATE KEYWAY_VERSION="${PROJECT_VERSION}" NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION)
add_dependencies(keyway_python keyway_cli keyway_backends)

set(package ${CMAKE_CURRENT_BINARY_DIR}/keyway)
set_target_properties(keyway_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
keyway_keep_search_path(keyway_python)
# A RUNPATH would hide the interpreter's own search path. Under conda, the system's older libstdc++ would then be loaded,
# and a later `import torch` would fail.
target_link_options(keyway_python PRIVATE LINKER:--disable-new-dtags)

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS keyway/*)
foreach(path IN LISTS sources ITEMS ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

# In a wheel, the package is also the prefix of Keyway's installation.
if(SKBUILD)
  install(TARGETS keyway_python LIBRARY DESTINATION .)
endif()
