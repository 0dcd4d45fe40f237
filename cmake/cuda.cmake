# Finds the CUDA toolkit and cuDNN, and sets BRINE_HAS_CUDA.
option(BRINE_CUDA "Build the CUDA back end if the toolkit and cuDNN are found" ON)

set(BRINE_HAS_CUDA OFF)
if(NOT BRINE_CUDA)
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No nvcc: building without the CUDA back end")
  return()
endif()

# A development build may name one, as in -DCMAKE_CUDA_ARCHITECTURES=90. The last also gets PTX.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known_gpus)
  if(known_gpus MATCHES sm_120) # from CUDA 12.8
    set(newest_gpus 90-real 100-real 120)
  else()
    set(newest_gpus 90)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real ${newest_gpus}
      CACHE STRING "GPUs to build for")
endif()
set(CMAKE_CUDA_STANDARD 17)
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

find_path(CUDNN_INCLUDE_DIR cudnn_version.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY)
  file(STRINGS ${CUDNN_INCLUDE_DIR}/cudnn_version.h cudnn_version
       REGEX "^#define CUDNN_(MAJOR|MINOR|PATCHLEVEL) ")
  string(REGEX MATCHALL "[0-9]+" cudnn_version "${cudnn_version}")
  list(JOIN cudnn_version . cudnn_version)
endif()
if("${cudnn_version}" VERSION_LESS 9.18.1 OR CUDAToolkit_VERSION VERSION_LESS 12)
  message(WARNING "The CUDA back end needs CUDA 12 and cuDNN 9.18.1, or later: building without it")
  return()
endif()

add_library(cuda_headers INTERFACE IMPORTED)
target_include_directories(cuda_headers INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
add_library(cudnn UNKNOWN IMPORTED)
set_target_properties(cudnn PROPERTIES IMPORTED_LOCATION ${CUDNN_LIBRARY})

# CMake's own CUDA::nvrtc would link the driver too, which a host with no GPU lacks.
add_library(nvrtc UNKNOWN IMPORTED)
set_target_properties(nvrtc PROPERTIES IMPORTED_LOCATION ${CUDA_nvrtc_LIBRARY})
set(BRINE_HAS_CUDA ON)
