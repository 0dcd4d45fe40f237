brine_protos(brine_protos ${CMAKE_CURRENT_SOURCE_DIR}/grpc/protos)
brine_library(api)
target_link_libraries(brine_api
  PUBLIC brine_serving brine_core brine_protos PkgConfig::JANSSON PkgConfig::ZLIB
  PRIVATE PkgConfig::GNUTLS)
target_compile_definitions(brine_api PUBLIC BRINE_VERSION="${PROJECT_VERSION}")
