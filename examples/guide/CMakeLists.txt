# The programs that the manual quotes. Each is also a test of what it prints.
function(keyway_add_guide name expected)
  add_executable(guide_${name} ${name}.cpp)
  target_link_libraries(guide_${name} PRIVATE keyway::keyway)
  add_dependencies(guide_${name} keyway_backends)
  add_test(NAME "the guide's ${name} example prints what it says" COMMAND guide_${name})
  set_tests_properties("the guide's ${name} example prints what it says" PROPERTIES PASS_REGULAR_EXPRESSION "^${expected}$")
endfunction()

keyway_add_guide(operators "float32.2. on cpu\n.6.0, 15.0.\nfloat32.2. on meta\n2 calls\n")
keyway_add_guide(layers "2 calls\nfloat32.2. on cpu\n.16.0, 81.0.\n1 steps\n")
keyway_add_guide(derivatives "float32.2. on cpu\n.7.0, 1.0.\nfloat32.2. on cpu\n.0.0, 5.0.\nfloat32.2. on cpu\n.18.0, 0.0.\n")
keyway_add_guide(memory "float32.3. on cpu\n.1.0, 4.0, 9.0.\n64 bytes\n11\n?")
keyway_add_guide(streams "float32.3. on cpu\n.1.0, 4.0, 9.0.\n")
