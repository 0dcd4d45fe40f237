add_library(brine_plan STATIC
  arena.c fusion.c layout.c lowering.c plan.c plan_cache.c profile.c runner.c
  wide_values.c)
target_link_libraries(brine_plan PUBLIC brine_backend)
