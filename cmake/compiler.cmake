set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE)

# nvcc takes options of its own, which kernels/cuda sets.
function(add_host_options)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${ARGN}>")
endfunction()

add_host_options(
  -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wformat=2 -Wvla
  $<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes>
  -fstack-protector-strong
  -fopenmp-simd # for `#pragma omp simd`, which needs no library
  # Errors report __FILE__ to clients, so it must be relative to the repository root.
  -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

# As on x86-64, where the tests' answers were recorded. Preprocessing must round each product, to
# match its libraries to the bit.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_host_options(-fsigned-char -ffp-contract=off)
endif()

if(BRINE_WERROR)
  add_host_options(-Werror)
endif()

if(BRINE_SANITIZE)
  add_host_options(-fsanitize=${BRINE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_host_options($<$<NOT:$<CONFIG:Debug>>:-g>) # a debug build says how much it wants
  add_link_options(-fsanitize=${BRINE_SANITIZE})
endif()
