# The fibers are written for x86-64. What needs them asks `if(TARGET brine_cuda_kernels_emulated)`.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

add_library(brine_cuda_kernels_emulated STATIC fiber.cc kernels.cc launch.cc scheduler.cc
                                               tensor_cores.cc)
target_link_libraries(brine_cuda_kernels_emulated PUBLIC cuda_headers m)
target_include_directories(brine_cuda_kernels_emulated PRIVATE ${PROJECT_BINARY_DIR}/kernels/cuda)

# Kernels read elements as packs, and ask nvcc to unroll loops.
target_compile_options(brine_cuda_kernels_emulated
  PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing;-Wno-unknown-pragmas>")

# ThreadSanitizer cannot follow the fibers, and a switch would break a shadow stack.
target_compile_options(brine_cuda_kernels_emulated PRIVATE -fno-sanitize=thread -fcf-protection=none)

# Unrolled and instrumented, the kernels would take minutes to compile.
set_source_files_properties(kernels.cc PROPERTIES COMPILE_OPTIONS "-O1;-g1")
