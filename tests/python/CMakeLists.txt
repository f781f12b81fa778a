# A test for each file, so that they run side by side. The PyTorch ones are skipped where there is no PyTorch.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS files)
  add_test(NAME python.${file} COMMAND ${Python_EXECUTABLE} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(python.${file} PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;KEYWAY_BUILD=${PROJECT_BINARY_DIR}")
  if(file MATCHES "^test_torch")
    set_tests_properties(python.${file} PROPERTIES SKIP_REGULAR_EXPRESSION "could not import 'torch'" COST 90)
  endif()
endforeach()
