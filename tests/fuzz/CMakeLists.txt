add_library(brine_fuzz_support STATIC models/checkpoints.c target.c)
target_link_libraries(brine_fuzz_support PUBLIC brine_import PkgConfig::JANSSON)

# brine_fuzz_target(NAME SEEDS pattern... LIBRARIES target...) makes the program fuzz_NAME, and a
# test that runs it once on each seed and on each file in findings/NAME.
function(brine_fuzz_target name)
  cmake_parse_arguments(FUZZ "" "" "SEEDS;LIBRARIES" ${ARGN})
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE brine_fuzz_support ${FUZZ_LIBRARIES})
  if(BRINE_SANITIZE MATCHES fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.c)
  endif()

  file(GLOB seeds ${FUZZ_SEEDS} findings/${name}/*)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${seeds})
  set_tests_properties(fuzz_${name} PROPERTIES TIMEOUT 600)
  list(JOIN seeds "," seed_list)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/${name}.seeds "${seed_list}")
endfunction()

set(checkpoints ${PROJECT_SOURCE_DIR}/tests/data/checkpoints)
set(images ${PROJECT_SOURCE_DIR}/tests/data/images)
set(models ${PROJECT_SOURCE_DIR}/tests/data/models)

# The bare pickles come out of checkpoints.
set(pickles ${CMAKE_CURRENT_BINARY_DIR}/pickles)
file(GLOB archives
  ${checkpoints}/*_protocol?.pt ${checkpoints}/whole_*.pt ${checkpoints}/dtypes.pt
  ${checkpoints}/parameters.pth ${checkpoints}/quantized.pt ${checkpoints}/sparse.pt
  ${checkpoints}/tensor_attributes.pt ${checkpoints}/views.pt ${checkpoints}/wide_unsigned.pt
  ${models}/served/sequential_*/model.pt)
foreach(archive ${archives})
  string(MD5 folder ${archive})
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${pickles}/${folder} PATTERNS */data.pkl)
endforeach()

brine_fuzz_target(pickle SEEDS ${pickles}/*/*/data.pkl ${checkpoints}/*.pkl)
brine_fuzz_target(torch_file
  SEEDS ${checkpoints}/*.pt ${checkpoints}/*.pth ${checkpoints}/*.zip ${checkpoints}/*.npz)
brine_fuzz_target(safetensors
  SEEDS ${checkpoints}/*.safetensors ${models}/expected/sequential_[f-i]*.safetensors)
brine_fuzz_target(config_pbtxt SEEDS ${PROJECT_SOURCE_DIR}/tests/data/configs/*.pbtxt)
target_compile_definitions(fuzz_config_pbtxt PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
brine_fuzz_target(request SEEDS ${PROJECT_SOURCE_DIR}/tests/data/requests/* LIBRARIES brine_api)
target_sources(fuzz_request PRIVATE support/requests.c)
brine_fuzz_target(grpc_message SEEDS ${PROJECT_SOURCE_DIR}/tests/data/messages/*.bin LIBRARIES brine_api)
target_sources(fuzz_grpc_message PRIVATE support/requests.c)
brine_fuzz_target(image SEEDS ${images}/files/* ${images}/refused/* LIBRARIES brine_prep)
brine_fuzz_target(multipart SEEDS ${PROJECT_SOURCE_DIR}/tests/data/forms/* LIBRARIES brine_api)
brine_fuzz_target(rows SEEDS ${PROJECT_SOURCE_DIR}/tests/data/rows/customers.* LIBRARIES brine_api)

set(answers ${PROJECT_SOURCE_DIR}/tests/data/answers)
brine_fuzz_target(image_json SEEDS ${answers}/images_seed.json LIBRARIES brine_api)
brine_fuzz_target(chat_template SEEDS ${answers}/models/*/chat_template.jinja LIBRARIES brine_prep)

# The graphs come out of exported programs.
set(programs ${CMAKE_CURRENT_BINARY_DIR}/programs)
file(GLOB_RECURSE archives ${PROJECT_SOURCE_DIR}/tests/data/*.pt2)
list(FILTER archives EXCLUDE REGEX torch_2_7) # its graph has another name
foreach(archive ${archives})
  string(MD5 folder ${archive})
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${programs}/${folder}
       PATTERNS */models/model.json)
endforeach()
brine_fuzz_target(exported_program SEEDS ${programs}/*/*/models/model.json LIBRARIES brine_serving)
target_sources(fuzz_exported_program PRIVATE json_mutator.c models/served_files.c)

set(scripts ${CMAKE_CURRENT_BINARY_DIR}/scripts)
file(ARCHIVE_EXTRACT INPUT ${models}/served/torchscript_language/model.pt DESTINATION ${scripts}
     PATTERNS */code/__torch__.py)
brine_fuzz_target(torchscript SEEDS ${scripts}/*/code/__torch__.py LIBRARIES brine_serving)
target_sources(fuzz_torchscript PRIVATE models/served_files.c)
target_compile_definitions(fuzz_torchscript PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

set(tokenizers ${PROJECT_SOURCE_DIR}/tests/data/tokenizers)
brine_fuzz_target(text SEEDS ${tokenizers}/sample.txt LIBRARIES brine_test_tokenizers)
target_sources(fuzz_text PRIVATE tokenizers.c)
target_compile_definitions(fuzz_text PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
brine_fuzz_target(sentencepiece SEEDS ${tokenizers}/classes/*/*.model LIBRARIES brine_prep)
target_sources(fuzz_sentencepiece PRIVATE tokenizers.c)

brine_fuzz_target(tokenizer_json
  SEEDS ${tokenizers}/*/tokenizer.json ${tokenizers}/classes/*/tokenizer.json
  LIBRARIES brine_prep)
target_sources(fuzz_tokenizer_json PRIVATE json_mutator.c tokenizers.c)
