keyway_add_part(bridged
  BUILDS_ON keyway_check
  SOURCES src/bridged_op.cpp)

# It records calls as autograd does.
target_include_directories(keyway_bridged PRIVATE ../../layers/src)
