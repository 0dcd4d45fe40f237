pkg_check_modules(CRITERION REQUIRED IMPORTED_TARGET criterion)

add_library(brine_criterion OBJECT support/criterion_without_certificates.c)
target_link_libraries(brine_criterion PUBLIC PkgConfig::CRITERION)

# brine_test(NAME SOURCES file... LIBRARIES target...) makes the Criterion program test_NAME.
function(brine_test name)
  cmake_parse_arguments(TEST "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(test_${name} ${TEST_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${TEST_LIBRARIES} brine_criterion)
  target_compile_definitions(test_${name} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                  BRINE_PROGRAM="${PROJECT_BINARY_DIR}/brine")
  if(BRINE_SANITIZE MATCHES thread)
    target_sources(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/criterion_under_tsan.c)
  endif()
  add_test(NAME ${name} COMMAND test_${name} --jobs 2)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

foreach(area support core extensions engine chains checkpoint import models serving api server faults
             properties deploy fuzz image text manual)
  add_subdirectory(${area})
endforeach()

if(BRINE_HAS_CUDA)
  add_subdirectory(cuda)
endif()
