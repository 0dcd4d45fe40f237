brine_test(chains
  SOURCES test_chains.c ../engine/cpu_variants.c
  LIBRARIES brine_trial brine_kernels_wide)
