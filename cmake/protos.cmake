# brine_protos(TARGET FOLDER) makes a library of protobuf-c's code for the folder's .proto files, and
# of their FileDescriptorSet as embedded_descriptors_bin. They are generated when CMake runs, so that
# the linter finds the headers without a build.
function(brine_protos target folder)
  set(fresh ${CMAKE_CURRENT_BINARY_DIR}/${target}_fresh)
  set(kept ${CMAKE_CURRENT_BINARY_DIR}/${target})
  file(MAKE_DIRECTORY ${fresh} ${kept})
  file(GLOB protos CONFIGURE_DEPENDS ${folder}/*.proto)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${protos})
  execute_process(
    COMMAND ${PROTOC} --plugin=${PROTOC_GEN_C} --proto_path=${folder} --c_out=${fresh}
            --descriptor_set_out=${fresh}/descriptors.bin ${protos}
    COMMAND_ERROR_IS_FATAL ANY)

  # Only a file that has changed is replaced, so that nothing else is compiled again.
  file(GLOB names RELATIVE ${fresh} ${fresh}/*)
  foreach(name ${names})
    file(COPY_FILE ${fresh}/${name} ${kept}/${name} ONLY_IF_DIFFERENT)
  endforeach()
  file(REMOVE_RECURSE ${fresh})

  file(GLOB sources ${kept}/*.c)
  add_library(${target} STATIC ${sources})
  brine_embed(${target} ${kept}/descriptors.bin)
  target_compile_options(${target} PRIVATE -w)
  target_include_directories(${target} SYSTEM PUBLIC ${kept})
  target_link_libraries(${target} PUBLIC PkgConfig::PROTOBUF_C)
endfunction()
