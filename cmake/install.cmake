# The layout is fixed, because the program finds lib/brine from bin wherever the two are moved.
set(private_library_folder lib/brine)

# An RPATH, unlike a RUNPATH, also serves the libraries that the archive's own libraries need.
target_link_options(brine PRIVATE LINKER:--disable-new-dtags)
set_target_properties(brine PROPERTIES INSTALL_RPATH "$ORIGIN/../${private_library_folder}"
                                       INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

add_custom_command(OUTPUT brine.1
  COMMAND ${PROJECT_SOURCE_DIR}/packaging/make-man-page ${PROJECT_VERSION} brine.1
          ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:brine>
  DEPENDS brine packaging/make-man-page packaging/brine.1.in
  VERBATIM)
add_custom_target(man_page ALL DEPENDS brine.1)
add_custom_target(installed_files)
add_dependencies(installed_files man_page)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
install(TARGETS brine DESTINATION bin)
install(FILES ${PROJECT_BINARY_DIR}/brine.1 DESTINATION share/man/man1)
install(FILES packaging/brine.service DESTINATION lib/systemd/system)
install(DIRECTORY examples/digits DESTINATION share/brine)
install(FILES examples/digits_request.json DESTINATION share/brine)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md THIRD_PARTY_NOTICES.md
        DESTINATION share/doc/brine)
install(FILES examples/README.md DESTINATION share/doc/brine/examples)
install(DIRECTORY docs DESTINATION share/doc/brine)

if(BRINE_HAS_CUDA)
  # Where pip puts NVIDIA's libraries, which PyTorch brings. Its cuDNN has one folder for all
  # versions of CUDA, so the path to that goes through a folder that only this version has.
  if(CUDAToolkit_VERSION_MAJOR EQUAL 12)
    set(nvrtc_package cuda_nvrtc)
    set(nvidia_packages cublas cuda_nvrtc cublas/../cudnn)
  else()
    set(nvrtc_package cu${CUDAToolkit_VERSION_MAJOR})
    set(nvidia_packages ${nvrtc_package} ${nvrtc_package}/../cudnn)
  endif()
  get_filename_component(cudnn_folder ${CUDNN_LIBRARY} DIRECTORY)
  set(module_search_path ${CUDAToolkit_LIBRARY_DIR} ${cudnn_folder})
  foreach(minor RANGE 10 16)
    set(nvidia_folder python3.${minor}/site-packages/nvidia)
    foreach(package ${nvidia_packages})
      list(APPEND module_search_path "$ORIGIN/../${nvidia_folder}/${package}/lib")
    endforeach()
    # NVRTC opens its built-ins by name, and only the program's RPATH reaches that far.
    set_property(TARGET brine APPEND PROPERTY INSTALL_RPATH
                 "$ORIGIN/../lib/${nvidia_folder}/${nvrtc_package}/lib")
  endforeach()

  set_target_properties(brine_cuda PROPERTIES INSTALL_RPATH "${module_search_path}"
                        INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  add_dependencies(installed_files brine_cuda)
  install(TARGETS brine_cuda DESTINATION ${private_library_folder} COMPONENT cuda)

  # The module holds the CUDA runtime. A toolkit comes from NVIDIA's installer, as wheels, or as
  # NVIDIA's or Debian's packages.
  file(GLOB cuda_licences
       ${CUDAToolkit_BIN_DIR}/../EULA.txt
       ${CUDAToolkit_BIN_DIR}/../dist-info/nvidia_cuda_runtime*/licenses/License.txt
       /usr/share/doc/cuda-cudart-${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR}/copyright
       /usr/share/doc/nvidia-cuda-dev/copyright)
  if(cuda_licences)
    list(GET cuda_licences 0 cuda_licence)
    install(FILES ${cuda_licence} DESTINATION share/doc/brine/licences/cuda-runtime
            RENAME copyright COMPONENT cuda)
  else()
    message(WARNING "Found no licence for the CUDA runtime, so packages will lack it")
  endif()
endif()
