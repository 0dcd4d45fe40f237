add_library(brine_test_model_folder STATIC model_folder.c)
target_link_libraries(brine_test_model_folder
  PUBLIC brine_import brine_test_support
  PRIVATE PkgConfig::JANSSON)

brine_test(import
  SOURCES test_batching.c test_convolutional.c
          test_definitions.c test_discover.c test_exported.c test_expression.c
          test_dual_encoders.c test_embeddings.c test_proto.c test_refusals.c
          test_side_files.c test_text_families.c test_triton_config.c test_triton_tensors.c
          test_carried_labels.c test_own_heads.c test_neighbours.c test_versions.c
  LIBRARIES brine_test_model_folder brine_serving PkgConfig::JANSSON)

brine_test(adapters
  SOURCES test_adapters.c
  LIBRARIES brine_test_fixtures brine_test_model_folder)

brine_test(triton_serving
  SOURCES test_triton_serving.c
  LIBRARIES brine_test_model_folder brine_test_server)

brine_test(advice
  SOURCES test_advice.c
  LIBRARIES brine_test_model_folder brine_test_server)
