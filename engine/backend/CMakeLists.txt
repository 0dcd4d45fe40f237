# What every back end uses, apart from the CPU's so that the CUDA module needs no oneDNN.
add_library(brine_backend_common STATIC backend.c run_data.c step_checks.c step_geometry.c)
target_link_libraries(brine_backend_common PUBLIC brine_graph)

add_library(brine_backend STATIC
  cuda_module.c
  cpu/cpu_backend.c cpu/narrow_groups.c cpu/onednn.c cpu/onednn_convolution.c
  cpu/packed_weights.c cpu/product.c cpu/steps.c cpu/team.c cpu/zero_padding.c)
target_compile_definitions(brine_backend PRIVATE BRINE_VERSION="${PROJECT_VERSION}")
target_link_libraries(brine_backend PUBLIC brine_backend_common brine_kernels onednn ${CMAKE_DL_LIBS})
