add_library(brine_core STATIC
  allocate.c buffer.c bundle.c cgroup.c dtype.c error.c host.c levels.c region.c shape.c spare.c
  tensor.c)
target_link_libraries(brine_core PUBLIC Threads::Threads m)
