brine_test(image
  SOURCES samples.c test_limits.c test_pixels.c test_recipes.c test_refusals.c
  LIBRARIES brine_prep brine_test_model_folder PkgConfig::JANSSON)

brine_test(image_faults
  SOURCES samples.c test_faults.c ../faults/sweep.c
  LIBRARIES brine_injector_objects brine_prep brine_test_model_folder PkgConfig::JANSSON)
