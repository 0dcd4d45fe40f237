# The injector stands in front of a sanitizer's malloc, and runs before the sanitizer has started.
add_library(brine_injector_objects OBJECT injector.c)
target_compile_options(brine_injector_objects PRIVATE -fno-sanitize=all -fno-builtin)

# For LD_PRELOAD, so that the server under test is the program that ships.
add_library(brine_injector MODULE $<TARGET_OBJECTS:brine_injector_objects>)

brine_test(faults
  SOURCES subject.c sweep.c test_cycles.c test_engine.c test_http.c
  LIBRARIES brine_injector_objects brine_api brine_test_rig brine_test_rpc PkgConfig::LIBZIP
            PkgConfig::ZLIB)
target_compile_definitions(test_faults PRIVATE INJECTOR_MODULE="$<TARGET_FILE:brine_injector>")
add_dependencies(test_faults brine_injector)
