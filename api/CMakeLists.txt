add_library(brine_api STATIC
  byte_builder.c classification.c compression.c embeddings.c error_body.c escape.c infer_reply.c
  infer_request.c input_data.c json_data_read.c json_data_write.c json_member.c json_text.c
  json_value.c metadata.c metrics.c model_config.c model_stats.c multipart.c number_text.cc
  parameters.c predict_reply.c predict_request.c predict_rows.c predictions.c repository_json.c
  request_json.c
  request_options.c rerank.c text_json.c)
target_link_libraries(brine_api PUBLIC brine_serving brine_core PkgConfig::JANSSON PkgConfig::ZLIB
                                PRIVATE PkgConfig::GNUTLS)
target_compile_definitions(brine_api PUBLIC BRINE_VERSION="${PROJECT_VERSION}")
