add_library(brine_test_fixtures STATIC conditions.c fixture.c)
target_link_libraries(brine_test_fixtures PUBLIC brine_serving brine_test_support)

brine_test(models
  SOURCES test_aten_program.c test_aten_refusals.c test_aten_tables.c
          test_cpu_crowds.c test_cpu_models.c
          test_exported_attention.c test_torchscript.c
  LIBRARIES brine_test_fixtures brine_test_model_folder PkgConfig::JANSSON)
