add_library(brine_test_server STATIC harness/client.c harness/connection.c harness/digits.c
                                     harness/identity.c harness/metrics.c harness/program.c
                                     harness/tasks.c)
target_link_libraries(brine_test_server
  PUBLIC brine_test_support PkgConfig::CURL PkgConfig::GNUTLS PkgConfig::JANSSON)
target_compile_definitions(brine_test_server PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                     BRINE_PROGRAM="${PROJECT_BINARY_DIR}/brine")
add_dependencies(brine_test_server brine)

brine_test(operations
  SOURCES operations/test_connections.c operations/test_keys.c operations/test_logs.c
          operations/test_http_threads.c operations/test_signals.c operations/test_tls.c
  LIBRARIES brine_test_server PkgConfig::GNUTLS)

brine_test(server
  SOURCES cli/test_check.c cli/test_command_line.c cli/test_inspect.c oip/test_errors.c
          oip/test_lifecycle.c oip/test_routes.c oip/test_text_model.c
  LIBRARIES brine_checkpoint brine_test_server)

brine_test(clients
  SOURCES clients/test_classification.c clients/test_compression.c clients/test_predict.c
          clients/test_repository.c clients/test_rollout.c clients/test_statistics.c
          clients/test_waiting.c
  LIBRARIES brine_checkpoint brine_test_model_folder brine_test_server PkgConfig::ZLIB)

brine_test(tasks
  SOURCES tasks/test_accounts.c tasks/test_boxes_and_masks.c tasks/test_built_in_files.c
          tasks/test_embeddings.c tasks/test_pool.c
          tasks/test_predictions.c tasks/test_rows.c tasks/test_sent_images.c
          tasks/test_text_settings.c
          tasks/test_towers.c tasks/test_text_tasks.c tasks/test_transport.c
  LIBRARIES brine_server brine_test_model_folder brine_test_server PkgConfig::GNUTLS
            PkgConfig::LIBPNG PkgConfig::ZLIB)

brine_test(peers
  SOURCES peers/peer_cases.c peers/test_peer_commands.c peers/test_tei_flags.c
          peers/test_text_routes.c peers/test_torchserve.c peers/test_web_headers.c
  LIBRARIES brine_server brine_test_model_folder brine_test_server)

brine_test(archives
  SOURCES archives/test_archives.c archives/test_platforms.c
  LIBRARIES brine_server brine_test_model_folder brine_test_server PkgConfig::GNUTLS
            PkgConfig::LIBZIP)

brine_test(predict_command SOURCES cli/test_predict_command.c LIBRARIES brine_server brine_test_server)

add_library(brine_test_rpc STATIC grpc/rpc.c)
target_link_libraries(brine_test_rpc PUBLIC brine_server brine_test_server PkgConfig::NGHTTP2)

brine_test(grpc
  SOURCES grpc/test_grpc_inference.c grpc/test_grpc_methods.c grpc/test_grpc_operations.c
  LIBRARIES brine_test_rpc)

brine_test(hub
  SOURCES hub/mock_hub.c hub/test_downloads.c hub/test_trainer_runs.c
  LIBRARIES brine_test_model_folder brine_test_server PkgConfig::MICROHTTPD)

# These two mostly wait, so each runs beside a busy test instead of beside the other.
set_tests_properties(operations server PROPERTIES RESOURCE_LOCK idle_time)
