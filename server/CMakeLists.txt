# All but main() is a library, so that tests can reach the route table and drive calls.
brine_sources(sources *.c)
list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$")
add_library(brine_server STATIC ${sources})
brine_embed(brine_server http/page/index.html http/page/script.js http/page/style.css
            ../api/openapi.json)
target_link_libraries(brine_server
  PUBLIC brine_api
  PRIVATE PkgConfig::CURL PkgConfig::GNUTLS PkgConfig::MICROHTTPD PkgConfig::NGHTTP2)

add_executable(brine cli/main.c)
target_link_libraries(brine PRIVATE brine_server PkgConfig::LIBZIP PkgConfig::GNUTLS PkgConfig::ZLIB)
set_target_properties(brine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
