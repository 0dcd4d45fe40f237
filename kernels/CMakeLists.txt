# brine_kernels_for_isa(ISA NAME LANES flag...) compiles the CPU kernels for one instruction set,
# as the object library brine_kernels_ISA, which defines kernels_ISA.
function(brine_kernels_for_isa isa name lanes)
  brine_sources(sources ${PROJECT_SOURCE_DIR}/kernels/cpu/*.c)
  list(FILTER sources EXCLUDE REGEX "/(cpu_features|isa_dispatch|gemm_method|parallel)[.]c$")
  if(NOT lanes EQUAL 16)
    list(FILTER sources EXCLUDE REGEX "/cpu/bf16/[^/]*$")
  endif()
  add_library(brine_kernels_${isa} OBJECT ${sources})
  target_compile_definitions(brine_kernels_${isa} PRIVATE ISA=${isa} ISA_NAME="${name}"
                                                            LANES=${lanes})
  # Unless loops start on a cache line, any change to the code can move a GEMM's speed by 2%.
  target_compile_options(brine_kernels_${isa} PRIVATE -ffp-contract=fast -fno-math-errno
                                                      -falign-loops=64 ${ARGN})
endfunction()

# Sanitized tests would spend a third of their time in these. ASan's checks stay, but its macro
# would stop the inlining. TSan sees the same buffers in the other kernels.
set(innermost_sources cpu/gemm/panel.c cpu/chains/chain_expansion.c)
if(BRINE_SANITIZE MATCHES address AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  set_source_files_properties(${innermost_sources} PROPERTIES
                              COMPILE_OPTIONS "-O2;-U__SANITIZE_ADDRESS__")
elseif(BRINE_SANITIZE MATCHES thread)
  set_source_files_properties(${innermost_sources} PROPERTIES
                              COMPILE_OPTIONS "-O2;-fno-sanitize=thread")
endif()

add_library(brine_kernels STATIC cpu/extensions/cpu_features.c cpu/isa_dispatch.c
                                 cpu/gemm/gemm_method.c cpu/parallel.c)
target_link_libraries(brine_kernels PUBLIC Threads::Threads m)

brine_kernels_for_isa(portable "portable" 4)
target_sources(brine_kernels PRIVATE $<TARGET_OBJECTS:brine_kernels_portable>)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  brine_kernels_for_isa(avx2 "AVX2" 8 -mavx2 -mfma)
  brine_kernels_for_isa(avx512 "AVX-512" 16 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  target_sources(brine_kernels PRIVATE $<TARGET_OBJECTS:brine_kernels_avx2>
                                       $<TARGET_OBJECTS:brine_kernels_avx512>)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # If GCC schedules before it assigns registers, a tile's sums spill.
  brine_kernels_for_isa(neon "NEON" 4 -DHAS_NEON $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  target_sources(brine_kernels PRIVATE $<TARGET_OBJECTS:brine_kernels_neon>)
endif()
