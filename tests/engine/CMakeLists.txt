# Whoever links this supplies the variants that trial.h asks for.
add_library(brine_trial STATIC operands.c trial.c)
target_link_libraries(brine_trial PUBLIC brine_plan brine_test_support PkgConfig::CRITERION)

# These hold for every back end.
brine_sources(operator_tests test_operator_*.c)
add_library(brine_operator_tests OBJECT ${operator_tests} test_passes.c)
target_link_libraries(brine_operator_tests PUBLIC brine_trial)

# The AVX-512 kernels' 16-lane source, built for any processor, so that it is tested on all.
# Optimised, it takes over a minute to compile. The other builds show the linter all of its lines.
brine_kernels_for_isa(wide "16-lane portable" 16 -Wno-psabi -Og)
target_link_libraries(brine_kernels_wide PUBLIC brine_emulation)
set_target_properties(brine_kernels_wide PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

brine_test(engine
  SOURCES test_cpu_backend.c test_cpu_gemm.c cpu_variants.c test_fusion.c test_plan.c
          test_profile.c test_reshaped_view.c test_shape_rules.c test_team.c
  LIBRARIES brine_operator_tests brine_kernels_wide)
