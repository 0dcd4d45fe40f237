# `cpack` in the build folder makes the .deb packages and the archive.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "Unspecified" CACHE STRING "The Maintainer of the .deb packages")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Inference server for PyTorch models")
set(CPACK_PACKAGE_FILE_NAME brine-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package_staging.cmake)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_SERVER_PACKAGE_NAME brine)
set(CPACK_DEBIAN_SERVER_DESCRIPTION "Serves checkpoints over HTTP, with no Python and no libtorch.")
set(CPACK_DEBIAN_SERVER_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_SERVER_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_EXTRA
    ${PROJECT_SOURCE_DIR}/packaging/debian/postinst ${PROJECT_SOURCE_DIR}/packaging/debian/prerm)

# The module is a package apart so that dpkg-shlibdeps never sees it: NVIDIA's libraries come from
# too many places to be dependencies.
if(BRINE_HAS_CUDA)
  set(CPACK_DEBIAN_SERVER_PACKAGE_SUGGESTS brine-cuda)
  set(CPACK_DEBIAN_CUDA_PACKAGE_NAME brine-cuda)
  set(CPACK_DEBIAN_CUDA_DESCRIPTION
      "The CUDA back end. It needs cuBLASLt, NVRTC and cuDNN for CUDA ${CUDAToolkit_VERSION_MAJOR}.")
  set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "brine (= ${PROJECT_VERSION})")
endif()

include(CPack)
