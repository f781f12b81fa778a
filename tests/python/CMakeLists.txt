add_executable(pool_twice ../bridges/pool_twice.cpp)
target_link_libraries(pool_twice PRIVATE keyway::keyway)

# A test for each file, so that they run side by side.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS files)
  add_test(NAME python.${file} COMMAND ${Python_EXECUTABLE} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(python.${file} PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;KEYWAY_BUILD=${PROJECT_BINARY_DIR}")
  # A file that needs PyTorch or JAX is skipped if the peers are not installed. If they are, any skip in it is a failure.
  if(file MATCHES "^test_(torch|jax)")
    set_tests_properties(python.${file} PROPERTIES COST 90)
    if(EXISTS ${KEYWAY_PEERS}/bin/python)
      set_tests_properties(python.${file} PROPERTIES FAIL_REGULAR_EXPRESSION "[0-9]+ skipped")
    else()
      set_tests_properties(python.${file} PROPERTIES SKIP_REGULAR_EXPRESSION "could not import '(torch|jax)'")
    endif()
  endif()
endforeach()
