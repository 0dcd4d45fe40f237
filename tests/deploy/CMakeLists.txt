brine_test(default_paths SOURCES test_default_paths.c LIBRARIES brine_test_server)
brine_test(monitoring SOURCES test_monitoring.c LIBRARIES brine_core brine_test_server)

add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install ${PROJECT_BINARY_DIR})
set_tests_properties(install PROPERTIES TIMEOUT 120)
