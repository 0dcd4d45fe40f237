add_library(brine_emulation STATIC emulation.c)
target_compile_definitions(brine_emulation PUBLIC EMULATES_EXTENSIONS)
target_compile_options(brine_emulation PRIVATE -O3)

brine_test(extensions
  SOURCES test_emulation.c test_int8.c test_kernel_check.c
  LIBRARIES brine_kernels_wide brine_emulation brine_backend)

brine_test(bf16
  SOURCES bf16_variants.c test_bf16.c ../engine/test_operator_attention.c
  LIBRARIES brine_trial brine_test_fixtures brine_test_model_folder brine_kernels_wide)
