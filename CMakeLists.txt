cmake_minimum_required(VERSION 3.22)
project(brine VERSION 0.1.0 LANGUAGES C CXX)

option(BRINE_TESTS "Build the tests (needs Criterion)" OFF)
option(BRINE_WERROR "Treat compiler warnings as errors" OFF)
set(BRINE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)
include(cmake/embed.cmake)
include(cmake/protos.cmake)
include(cmake/sources.cmake)

# Each layer links only the layers beneath it.
foreach(layer engine/core engine/json kernels engine/graph engine/model engine/backend engine/plan
              engine/checkpoint engine/import engine/prep engine/serving api server bench)
  add_subdirectory(${layer})
endforeach()

if(BRINE_HAS_CUDA)
  add_subdirectory(kernels/cuda)
  add_subdirectory(engine/backend/cuda)
endif()

include(cmake/install.cmake)
include(cmake/package.cmake)

if(BRINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
