include(kernel_headers.cmake)

# From a formula to code, with no device.
add_library(brine_cuda_compiler OBJECT
  formula_source.c kernel_compiler.c ${CMAKE_CURRENT_BINARY_DIR}/kernel_headers.c)
target_link_libraries(brine_cuda_compiler PUBLIC brine_core cuda_headers)

# The tests link these same objects to stand-ins for the device.
add_library(brine_cuda_backend OBJECT
  attention.c attention_builder.c choices.c constants.c convolution.c convolution_graph.c
  cudnn_graph.c device.c executable.c formula_step.c fused_attention.c kernel_cache.c kernel_files.c
  launching.c library_step.c linear.c matmul.c memory.c module.c nan_trial.c own_kernels.c probing.c replay.c
  run.c status.c tuning.c upload.c weights.c)
target_compile_definitions(brine_cuda_backend PRIVATE BRINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(brine_cuda_backend PUBLIC brine_backend_common cuda_headers Threads::Threads)
set_target_properties(brine_cuda_backend brine_cuda_compiler PROPERTIES C_VISIBILITY_PRESET hidden)

# libbrine_cuda.so, beside the program.
add_library(brine_cuda MODULE)
target_link_libraries(brine_cuda PRIVATE brine_cuda_backend brine_cuda_compiler brine_cuda_kernels
                                         CUDA::cudart_static CUDA::cublasLt nvrtc cudnn)
target_link_options(brine_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
set_target_properties(brine_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
