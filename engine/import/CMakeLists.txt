brine_library(import)
target_link_libraries(brine_import PUBLIC brine_checkpoint brine_model brine_kernels
  PRIVATE PkgConfig::PCRE2 PkgConfig::YAML)
