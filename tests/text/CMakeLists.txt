add_library(brine_test_tokenizers STATIC folder.c)
target_link_libraries(brine_test_tokenizers PUBLIC brine_prep PkgConfig::JANSSON)

# For scripts/parity --tokenizers.
add_executable(tokenize EXCLUDE_FROM_ALL tokenize.c)
target_link_libraries(tokenize PRIVATE brine_test_tokenizers)

brine_test(text
  SOURCES test_answers.c test_chat_templates.c test_decoding.c test_files.c
  LIBRARIES brine_test_tokenizers brine_test_model_folder)

brine_test(text_faults
  SOURCES test_faults.c ../faults/sweep.c
  LIBRARIES brine_injector_objects brine_test_tokenizers brine_test_model_folder)
