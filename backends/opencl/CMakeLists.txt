# The plugin holds its OpenCL C as a string, and the driver compiles that at first use.
file(READ kernels.cl source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels.cl)
file(CONFIGURE OUTPUT kernels.inc CONTENT "R\"opencl(@source@)opencl\"" @ONLY)

keyway_add_backend(keyway_opencl OPTIONAL kernels.cpp platform.cpp plugin.cpp)
target_include_directories(keyway_opencl PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(keyway_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_link_libraries(keyway_opencl PRIVATE OpenCL::OpenCL)
