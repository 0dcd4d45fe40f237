# What answers each path.
set(route_sources
  infer_route.c job.c metrics_route.c model_routes.c page_routes.c profile_log.c reply_body.c repository_routes.c
  routes.c task_routes.c)

# The commands, and the way from a socket to a route and back.
set(process_sources
  check.c check_answers.c connections.c default_path.c device.c exchange.c flag_values.c health.c http_server.c inspect.c
  inspect_json.c inspect_table.c keys.c linger.c log.c log_writer.c main.c options.c query.c receive.c request_record.c
  respond.c secret_file.c serve.c service.c sockets.c tls.c traffic.c workers.c)

add_executable(brine ${route_sources} ${process_sources})
brine_embed(brine page/index.html page/script.js page/style.css ../api/openapi.json)
target_link_libraries(brine PRIVATE brine_api PkgConfig::MICROHTTPD PkgConfig::LIBZIP
                                    PkgConfig::GNUTLS PkgConfig::ZLIB)
set_target_properties(brine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
