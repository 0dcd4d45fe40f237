add_library(brine_test_server STATIC client.c connection.c digits.c metrics.c program.c tasks.c)
target_link_libraries(brine_test_server PUBLIC brine_test_support PkgConfig::CURL PkgConfig::JANSSON)
target_compile_definitions(brine_test_server PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                     BRINE_PROGRAM="${PROJECT_BINARY_DIR}/brine")
add_dependencies(brine_test_server brine)

brine_test(operations
  SOURCES test_connections.c test_keys.c test_logs.c test_signals.c test_tls.c
  LIBRARIES brine_test_server PkgConfig::GNUTLS)

brine_test(server
  SOURCES test_check.c test_command_line.c test_errors.c test_inspect.c test_lifecycle.c
          test_routes.c test_text_model.c
  LIBRARIES brine_checkpoint brine_test_server)

brine_test(clients
  SOURCES test_classification.c test_compression.c test_predict.c test_repository.c
          test_statistics.c test_waiting.c
  LIBRARIES brine_checkpoint brine_test_server PkgConfig::ZLIB)

brine_test(tasks
  SOURCES test_built_in_files.c test_embeddings.c test_pool.c test_predictions.c
          ${PROJECT_SOURCE_DIR}/server/workers.c test_text_settings.c
  LIBRARIES brine_test_model_folder brine_test_server PkgConfig::GNUTLS PkgConfig::ZLIB)
